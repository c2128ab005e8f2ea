"""All that the verbs can do, as functions that return values. `maze_jax` itself exports them."""
