"""Several helpers and controllers at one edge. docs/racks.md describes it."""
