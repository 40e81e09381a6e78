"""What forwards an edge's frames: the kernel, or a P4 switch."""
