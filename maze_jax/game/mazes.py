"""The mazes of an evaluation: those that are given, or fresh ones of some families."""

import collections
import hashlib
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from absl import logging

from maze_jax.env.hidden import budget_of
from maze_jax.env.maze import GEAR, Maze, may_use, with_fields
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.game.winnable import may_be_won
from maze_jax.io.reader import Source, as_sources
from maze_jax.trees import take
from maze_jax.world.data.family_mazes import family_mazes, open_whole
from maze_jax.world.data.maze_files import MAX_POOL_CELLS, find_mazes
from maze_jax.world.data.own_worlds import StageFamily

_USUAL_COUNT = 100
_DRAWS_A_MAZE = 4
_SPARE_DRAWS = 64

GivenMazes = Maze | Source | Iterable[Maze | Source]


class ChosenMaze(NamedTuple):
    """A maze to play. `folder` is its file's folder, its stage or its family, or None if a program passed it."""

    source: str
    folder: str | None
    maze: Maze


def given_mazes(given: GivenMazes) -> list[ChosenMaze]:
    """Returns the mazes in order. A file that is named twice is played twice."""
    sources: list[Maze | Source] = []
    for source in [given] if isinstance(given, Maze) or hasattr(given, "keys") else as_sources(given):  # type: ignore[arg-type]
        if isinstance(source, Maze) and source.tiles.ndim == 3:
            stack = jax.device_get(source)
            sources += [take(stack, row) for row in range(len(stack.tiles))]
        else:
            sources.append(source)  # type: ignore[arg-type]
    chosen = []
    for found in find_mazes(sources):
        is_file = not found.source.removeprefix("maze ").isdecimal()
        folder = (os.path.dirname(found.source) or ".") if is_file else None  # noqa: PTH120 (it may be a URL)
        chosen.append(ChosenMaze(found.source, folder, _on_own_board(found.maze)))
    return chosen


def generated_mazes(names: Sequence[str], count: int | None, split: Split, seed: int) -> list[ChosenMaze]:
    """Returns different mazes that can be won. The families take turns, as do the stages within one."""
    families = open_whole(names, split)
    stages = sum(len(family.names) for family in families if isinstance(family, StageFamily))
    count = count or max(_USUAL_COUNT, 2 * stages)
    # A stage's mazes can all be won. Elsewhere a river may make a maze impossible, which says nothing of a player.
    are_stages = all(family.is_stage for family in families)
    cells = max(family.rows for family in families) * max(family.columns for family in families)
    draws = count if are_stages else max(count, min(_DRAWS_A_MAZE * count + _SPARE_DRAWS, MAX_POOL_CELLS // cells))
    drawn = family_mazes(families, draws, split, seed)

    wanted = collections.Counter(drawn.names[:count])
    seen: set[str] = set()
    chosen: list[ChosenMaze] = []
    for row, name in enumerate(drawn.names):
        if not wanted[name]:
            continue
        maze = take(drawn.mazes, row)
        digest = mazes_digest([maze])
        if digest in seen or not (are_stages or may_be_won(maze)):
            continue
        seen.add(digest)
        wanted[name] -= 1
        chosen.append(ChosenMaze(f"{name} {split.name.lower()} maze {len(chosen) + 1}", name, _on_own_board(maze)))
    if not chosen:
        raise InputError(f"no {split.name.lower()} maze of {', '.join(names)} was found that can be won")
    if len(chosen) < count:
        logging.warning("Only %d different mazes were found that can be won, and each is played once.", len(chosen))
    return chosen


def mazes_digest(mazes: Iterable[Maze]) -> str:
    """Returns a digest of all that bears on games in these mazes."""
    digest = hashlib.sha256()
    for maze in mazes:
        for array in jax.tree.leaves(with_fields(maze.replace(budget=budget_of(maze)))):
            digest.update(np.asarray(array, "<i4").tobytes())
    return digest.hexdigest()


def shares_of_mazes(mazes: Sequence[Maze]) -> np.ndarray:
    """Returns each maze's weight in a mean: 1 over the number of times that it is listed."""
    digests = [mazes_digest([maze]) for maze in mazes]
    times = collections.Counter(digests)
    return np.array([1 / times[digest] for digest in digests])


def _on_own_board(maze: Maze) -> Maze:
    """Removes the padding and the unused gear that a maze took on in a stack."""
    rows, columns = maze.size.tolist()
    unused = {name: None for name in GEAR if not may_use(getattr(maze, name))}
    return maze.replace(sides=maze.sides[:rows, :columns], tiles=maze.tiles[:rows, :columns], **unused)
