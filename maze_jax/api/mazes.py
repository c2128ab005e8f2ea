"""A maze from a key."""

import jax

from maze_jax.env import Maze, Split, generate, recipe_for
from maze_jax.env.arguments import check_key, in_32_bits


@in_32_bits
def generate_maze(key: jax.Array, family: str, split: str = "train") -> Maze:
    """A random maze. It works under `jit` and `vmap`.

    Args:
        key: a JAX random key.
        family: such as `3x4-rivers`.
        split: `train`, `valid` or `test`, which share no layout.
    """
    check_key(key)
    return _generate(key, recipe_for(family), Split.named(split))


_generate = jax.jit(generate)
