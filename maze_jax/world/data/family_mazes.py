"""A numbered set of a family's mazes, whole: with their gear and budget, and without walks."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maze_jax.config.families import Family
from maze_jax.env.maze import OPTIONAL_FIELDS, Maze, pad_maze, with_fields
from maze_jax.env.splits import Split
from maze_jax.env.stages import stage_mazes
from maze_jax.env.stages.config import StageConfig
from maze_jax.errors import InputError
from maze_jax.trees import join_rows, take
from maze_jax.world.data.maze_files import MAX_POOL_CELLS
from maze_jax.world.data.own_worlds import StageFamily, open_families, open_world
from maze_jax.world.data.stream import Stream


class FamilyMazes(NamedTuple):
    """A stack of NumPy mazes, with the name of each one's stage or family, and its stage's settings if it has any."""

    mazes: Maze
    names: list[str]
    configs: list[StageConfig | None]


def open_whole(names: Sequence[str], split: Split) -> tuple[Family, ...]:
    """Opens families for the game, which has no horizon and covers every mechanic."""
    families = []
    for name in names:
        family = Family.parse(name)
        if family.horizon:
            raise InputError(f"{name!r} names a horizon, but a game's length is its max_steps")
        families.append(family.for_task("seq", 1))
    return open_families(families, split, functools.cache(functools.partial(open_world, whole=True)))


def family_mazes(families: Sequence[Family], count: int, split: Split, seed: int) -> FamilyMazes:
    """Returns mazes of families from `open_whole`. The families take turns, as do the stages within one.

    A larger count only adds mazes at the end.
    """
    canvas = max(family.rows for family in families), max(family.columns for family in families)
    if count * canvas[0] * canvas[1] > MAX_POOL_CELLS:
        raise InputError(f"{count:,} mazes of {canvas[0]}x{canvas[1]} exceed the limit of {MAX_POOL_CELLS:,} cells")
    # A family that is named twice goes on with its own sequence, and so does not repeat its mazes.
    distinct = list(dict.fromkeys(families))
    turns = np.resize([distinct.index(family) for family in families], count)
    parts = [_first(distinct[turn], int(size), split, seed) for turn, size in enumerate(np.bincount(turns))]
    # The parts hold the mazes family by family, and this puts them back in turns.
    order = np.argsort(np.argsort(turns, kind="stable"))

    used = [name for name in OPTIONAL_FIELDS if any(getattr(part.mazes, name) is not None for part in parts)]
    mazes = join_rows([pad_maze(with_fields(part.mazes, used), canvas) for part in parts])
    names = [name for part in parts for name in part.names]
    configs = [config for part in parts for config in part.configs]
    return FamilyMazes(take(mazes, order), [names[row] for row in order], [configs[row] for row in order])


def _first(family: Family, count: int, split: Split, seed: int) -> FamilyMazes:
    if not isinstance(family, StageFamily):
        mazes = Stream((family,), "seq").first(count, seed, split).maze
        return FamilyMazes(mazes, [family.name] * count, [None] * count)
    turns = np.arange(count) % len(family.names)
    mazes = stage_mazes(family.settings, count, split, seed)
    return FamilyMazes(mazes, [family.names[turn] for turn in turns], [family.configs[turn] for turn in turns])
