"""Any grid world in JAX: the interface, the built-in worlds, and walks through them."""

from maze_jax.grid_worlds.base import GridWorld, symbol_at
from maze_jax.grid_worlds.contract import check_world
from maze_jax.grid_worlds.levels import read_levels
from maze_jax.grid_worlds.loading import load_world
from maze_jax.grid_worlds.scene import GridScene
from maze_jax.grid_worlds.sokoban import Sokoban
from maze_jax.grid_worlds.splits import split_of_grid
from maze_jax.grid_worlds.switches import Switches
from maze_jax.grid_worlds.walks import Walk, draw_state, draw_walk, make_walks, replay, walk_from

__all__ = [
    "GridScene",
    "GridWorld",
    "Sokoban",
    "Switches",
    "Walk",
    "check_world",
    "draw_state",
    "draw_walk",
    "load_world",
    "make_walks",
    "read_levels",
    "replay",
    "split_of_grid",
    "symbol_at",
    "walk_from",
]
