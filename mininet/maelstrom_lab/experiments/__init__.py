"""Measurements that are made of many trials, each in a lab of its own."""
