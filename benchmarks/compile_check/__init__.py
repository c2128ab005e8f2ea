"""The real training step, compiled for accelerators that this machine need not have."""
