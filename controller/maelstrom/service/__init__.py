"""The running controller: it keeps the data plane and the helper at the desired state."""
