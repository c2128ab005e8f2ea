"""Jobs that time maze-jax. Each runs in a process of its own."""
