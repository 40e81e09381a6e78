"""Forwards in the kernel, with nftables and traffic control."""
