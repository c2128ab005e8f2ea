"""The hidden game on a family, for the adapters to other libraries."""

from typing import NamedTuple

import jax
import numpy as np

from maze_jax.config.fields import convert
from maze_jax.env.arguments import in_32_bits
from maze_jax.env.hidden import HiddenEnv
from maze_jax.env.maze import Maze
from maze_jax.env.splits import Split, split_of
from maze_jax.errors import InputError
from maze_jax.trees import take
from maze_jax.world.data.family_mazes import family_mazes, open_whole
from maze_jax.world.data.maze_files import MAX_POOL_CELLS
from maze_jax.world.data.own_worlds import SampledFamily

_USUAL_POOL = 4096
_USUAL_CELLS = 1 << 18


class Pool(NamedTuple):
    """The game has no automatic resets, which each library has its own way for. `splits_N` has each maze's `Split`."""

    game: HiddenEnv
    splits_N: np.ndarray


@in_32_bits
def open_pool(family: str | Maze, split: str, max_steps: int | None, pool_size: int | None, seed: int) -> Pool:
    """Returns the game on the mazes that are given, or on some of a family's."""
    if isinstance(family, Maze):
        if (split, pool_size, seed) != ("train", None, 0):
            raise InputError("split, pool_size and the pool's seed are for a family, not for mazes that are given")
        game = HiddenEnv.create(family, max_steps=max_steps, auto_reset=False)
        return Pool(game, np.asarray(_splits_of(game.shown.mazes)))
    mazes = _mazes_of(family, Split.named(split), pool_size, convert("seed", int, seed, 0, 2**32))
    game = HiddenEnv.create(mazes, max_steps=max_steps, auto_reset=False)
    return Pool(game, np.full(len(mazes.tiles), Split.named(split), np.int32))


def _mazes_of(family: str, split: Split, pool_size: int | None, seed: int) -> Maze:
    [world] = open_whole([family], split)
    if isinstance(world, SampledFamily) and world.is_pool and pool_size is None:
        return take(world.sample, world.splits_N == split)
    cells = world.rows * world.columns
    count = convert("pool_size", int | None, pool_size, 1, MAX_POOL_CELLS // cells + 1)
    return family_mazes([world], count or min(_USUAL_POOL, _USUAL_CELLS // cells), split, seed).mazes


_splits_of = jax.jit(jax.vmap(split_of))
