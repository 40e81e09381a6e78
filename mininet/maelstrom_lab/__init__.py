"""The Maelstrom lab: edges, sites and an emulated long link, in Mininet."""
