"""What a code would cost and repair, before it runs."""
