"""This machine's files, sockets and privileges."""
