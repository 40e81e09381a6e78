"""Drives a P4 switch over P4Runtime."""
