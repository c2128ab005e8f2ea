"""Files of mazes without walks: drawn maps, the game's bundles, or the maps of records."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from maze_jax.env.arguments import check_maze
from maze_jax.env.maze import OPTIONAL_FIELDS, Maze, pad_maze, with_fields
from maze_jax.errors import InputError
from maze_jax.io.finding import MAZES, find_files
from maze_jax.io.reader import Fields, Source, read_each
from maze_jax.text.bundles import FORMAT, is_bundle, parse_bundle
from maze_jax.text.map_text import HAS_MAP
from maze_jax.text.maps import parse_map
from maze_jax.trees import stack
from maze_jax.world.data.records import parse_record

MAX_POOL_CELLS = 1 << 24


class FoundMaze(NamedTuple):
    """A maze, and the file or the place in a file that it came from."""

    source: str
    maze: Maze


def find_mazes(given: Iterable[Source | Maze]) -> list[FoundMaze]:
    """Returns the mazes of all sources, in order. A file that is named twice counts twice."""
    found = list[FoundMaze]()
    canvas = (0, 0)
    for each in (each for number, one in enumerate(given, 1) for each in _mazes_in(one, number)):
        found.append(each)
        canvas = max(canvas[0], each.maze.canvas[0]), max(canvas[1], each.maze.canvas[1])
        if len(found) * canvas[0] * canvas[1] > MAX_POOL_CELLS:
            raise InputError(
                f"{each.source}: padded to their largest board, the {len(found):,} mazes up to here exceed "
                f"the limit of {MAX_POOL_CELLS:,} cells"
            )
    return found


def stack_mazes(mazes: Sequence[Maze]) -> Maze:
    """Stacks mazes on the smallest canvas that holds them all."""
    rows, columns = np.max([maze.canvas for maze in mazes], 0).tolist()
    used = [name for name in OPTIONAL_FIELDS if any(getattr(maze, name) is not None for maze in mazes)]
    return stack([pad_maze(with_fields(maze, used), (rows, columns)) for maze in mazes])


def _mazes_in(given: Source | Maze, number: int) -> Iterator[FoundMaze]:
    if isinstance(given, Maze):
        check_maze(given)
        yield FoundMaze(f"maze {number}", jax.device_get(given))
    elif isinstance(given, str) and "\n" in given:
        yield FoundMaze(f"maze {number}", parse_map(given))
    elif hasattr(given, "keys"):
        yield FoundMaze(f"maze {number}", _parse(given))  # type: ignore[arg-type]
    else:
        for file in find_files([str(given)], MAZES):
            mazes = read_each(file, _parse, _parse_text)
            yield from (FoundMaze(file if place.line == 1 else str(place), maze) for place, maze in mazes)


def _parse(fields: Fields) -> Maze:
    return parse_bundle(fields) if is_bundle(fields) else parse_map(parse_record(fields).map.text)


def _parse_text(text: str) -> Maze:
    if FORMAT in text:
        raise InputError(f"this is not valid JSON: a bundle begins with {{, not with {text.lstrip()[:20]!r}")
    if text.lstrip().startswith("###") and not HAS_MAP.search(text):
        raise InputError("this is a drawing from the maze-dataset library, which only `show` and `solve` read")
    return parse_map(text)
