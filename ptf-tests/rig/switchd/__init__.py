"""A stand-in for bf_switchd, written from the driver's source. It never ran beside the real one."""
