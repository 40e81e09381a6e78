"""`maelstrom selftest`: proves a switch with known packets, as docs/selftest.md describes."""
