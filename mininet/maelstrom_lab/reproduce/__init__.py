"""`maelstrom reproduce`: the papers' evaluations, run again."""
