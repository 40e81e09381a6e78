"""The Maelstrom controller."""
