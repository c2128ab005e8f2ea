"""First states drawn beforehand, for the adapters to other libraries. A reset is then one lookup."""

import functools
import math
import os
from typing import NamedTuple

import jax
import jax.numpy as jnp

from maze_jax.aliases import Tree
from maze_jax.config.fields import convert
from maze_jax.config.grid_worlds import WorldName
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.grid_worlds.base import GridWorld, defines
from maze_jax.grid_worlds.boards import read_boards
from maze_jax.grid_worlds.contract import check_world
from maze_jax.grid_worlds.loading import load_world
from maze_jax.grid_worlds.splits import split_of_grid
from maze_jax.grid_worlds.walks import draw_state

DEFAULT_BUDGET = 120
_DEFAULT_SIZE = 4096
_DEFAULT_CELLS = 1 << 19
_MAX_CELLS = 1 << 28


class GridPool(NamedTuple):
    """A world, a stack of first states, each one's `Split`, the shape of an observation and an episode's budget."""

    world: GridWorld
    states: Tree
    splits_N: jax.Array
    observation_shape: tuple[int, ...]
    budget: int


def open_grid_pool(
    family: str | GridWorld,
    split: str,
    max_steps: int | None,
    pool_size: int | None,
    seed: int,
    levels: str | os.PathLike[str] | None,
) -> GridPool:
    """Draws boards of a split or, with `levels`, takes each board of that file in order."""
    world = load_world(family) if isinstance(family, str) else family
    cells = math.prod(check_world(world))
    named = WorldName.parse(family).horizon if isinstance(family, str) else None
    budget = convert("max_steps", int | None, max_steps, 1, 2**31) or named or DEFAULT_BUDGET
    if levels is None:
        count = convert("pool_size", int | None, pool_size, 1, _MAX_CELLS // cells + 1)
        key = jax.random.key(convert("seed", int, seed, 0, 2**32))
        keys = jax.random.split(key, count or min(_DEFAULT_SIZE, _DEFAULT_CELLS // cells))
        states = jax.jit(jax.vmap(functools.partial(draw_state, world), (0, None)))(keys, Split.named(split))
    elif (split, pool_size, seed) != ("train", None, 0):
        raise InputError("split, pool_size and the pool's seed are for drawn boards, not for a file of levels")
    else:
        states = jax.jit(jax.vmap(world.from_grid))(read_boards(levels, world).astype(jnp.int32))
    grids = jax.jit(jax.vmap(world.render))(states)
    splits = jax.jit(jax.vmap(lambda grid: split_of_grid(grid, world.symbols, world.layout)))(grids)
    return GridPool(world, states, splits, (*grids.shape[1:], len(world.symbols)), budget)


def observe(world: GridWorld, state: Tree) -> jax.Array:
    """Returns the grid one-hot, as float32 [H, W, symbols]."""
    return jax.nn.one_hot(world.render(state), len(world.symbols), dtype=jnp.float32)


def has_won(world: GridWorld, state: Tree) -> jax.Array:
    """Returns whether a state is the goal. A world without one is never won."""
    return jnp.asarray(defines(world, "won") and world.won(state))
