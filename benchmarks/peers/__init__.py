"""Jobs that time other implementations. They import nothing of ours that needs JAX."""
