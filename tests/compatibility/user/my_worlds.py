"""A user's generator, written against release ea99984. It must never need a change."""

import jax.numpy as jnp

import maze_jax
from maze_jax.env import Side


def open_rows(key):
    maze = maze_jax.generate_maze(key, "3x3-keys")
    is_sideways = jnp.array([False, False, True, True])
    return maze.replace(sides=jnp.where((maze.sides == Side.WALL) & is_sideways, Side.OPEN, maze.sides))
