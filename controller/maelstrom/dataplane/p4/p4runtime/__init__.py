"""The client for P4Runtime. Nothing outside this package imports finsy."""
