"""The commands of `maelstrom`. Each imports what it needs, so that all start quickly."""
