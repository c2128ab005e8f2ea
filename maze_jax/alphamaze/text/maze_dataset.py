"""The two text forms of the maze-dataset library: a drawing in `#`, and tokens with an adjacency list."""

import itertools
import re

import numpy as np

from maze_jax.alphamaze.text.parse import Cell, make_puzzle
from maze_jax.alphamaze.text.records import PuzzleRecord
from maze_jax.env.cells import MOVES
from maze_jax.errors import InputError
from maze_jax.text.map_text import MAX_SIDE

DRAWING = re.compile(r"^[ \t]*+#{3,}+[ \t]*+\r?\n[ \t]*+#", re.MULTILINE)
ADJACENCY = "<ADJLIST_START>"

_CELL = r"\(\s*+([0-9]{1,9})\s*+,\s*+([0-9]{1,9})\s*+\)"
_EDGE = re.compile(rf"{_CELL}\s*+(<-->|<XX>)\s*+{_CELL}")
_WAYS = {tuple(move): way for way, move in enumerate(MOVES.tolist())}


def parse_drawing(text: str) -> PuzzleRecord:
    """Reads a drawing, whose cells lie at odd lines and columns.

    `S` and `E` mark the ends; a path of `X` is ignored.
    """
    lines = [line.strip() for line in text.strip().splitlines() if not line.lstrip().startswith("```")]
    _check_size(len(lines) // 2, len(lines[0]) // 2)
    for number, line in enumerate(lines, 1):
        unknown = re.search("[^# SEX]", line)
        if unknown:
            raise InputError(f"line {number} of the maze-dataset drawing has the unknown symbol {unknown[0]!r}")
        if len(line) != len(lines[0]):
            raise InputError(
                f"line {number} of the maze-dataset drawing has {len(line)} characters, not {len(lines[0])}"
            )
    grid = np.array(list(map(list, lines)))
    if not (len(grid) % 2 and grid.shape[1] % 2) or np.any(grid[::2, ::2] != "#") or np.any(grid[1::2, 1::2] == "#"):
        raise InputError(
            "a maze-dataset drawing has an odd number of lines and columns, with a # at each cell's corners"
        )
    ends = []
    for symbol, name in (("S", "start"), ("E", "end")):
        places = np.argwhere(grid == symbol)
        if len(places) != 1 or not np.all(places % 2):
            raise InputError(f"a maze-dataset drawing needs one {symbol}, the {name}, on a cell")
        ends.append(tuple((places[0] // 2).tolist()))
    closed = {
        (row, column): sum(
            int(grid[2 * row + 1 + down, 2 * column + 1 + right] == "#") << way for (down, right), way in _WAYS.items()
        )
        for row, column in np.ndindex(grid[1::2, 1::2].shape)
    }
    return PuzzleRecord(make_puzzle(closed, *ends))


def parse_adjacency(text: str) -> PuzzleRecord:
    """Reads an adjacency list, with the moves of its path if it has one."""
    if text.count(ADJACENCY) > 1:
        raise InputError("the text holds more than one maze, but one is needed")
    edges = []
    for entry in filter(None, map(str.strip, _section(text, "ADJLIST").split(";"))):
        edge = _EDGE.fullmatch(entry)
        if not edge:
            raise InputError(f"{entry[:40]!r} is not a passage of an adjacency list, such as (0,0) <--> (0,1)")
        edges.append(((int(edge[1]), int(edge[2])), (int(edge[4]), int(edge[5])), edge[3] == "<-->"))
    ends = [_cells(text, name) for name in ("ORIGIN", "TARGET")]
    if list(map(len, ends)) != [1, 1]:
        raise InputError("<ORIGIN_START> and <TARGET_START> must each be followed by one cell, such as (0,1)")
    named = [*ends[0], *ends[1], *(cell for edge in edges for cell in edge[:2])]
    size = np.max(named, 0) + 1
    _check_size(*size)
    closed = dict.fromkeys(np.ndindex(*size), 0b1111)  # A bit for each `Action`'s side.
    for one, other, is_open in edges:
        closed[one] &= ~(is_open << _way(one, other))
        closed[other] &= ~(is_open << _way(other, one))
    path = _cells(text, "PATH") if "<PATH_END>" in text else []
    if path and path[0] != ends[0][0]:
        raise InputError(f"the path begins at {path[0]}, but the origin is {ends[0][0]}")
    moves = list(itertools.starmap(_way, itertools.pairwise(path)))
    return PuzzleRecord(make_puzzle(closed, ends[0][0], ends[1][0]), moves or None)


def _section(text: str, name: str) -> str:
    body, closed, _ = text.partition(f"<{name}_START>")[2].partition(f"<{name}_END>")
    if not closed:
        raise InputError(f"the maze-dataset tokens lack <{name}_START> or <{name}_END>")
    return body


def _cells(text: str, name: str) -> list[Cell]:
    section = _section(text, name)
    stray = re.sub(_CELL, "", section).split()
    if stray:
        raise InputError(f"{stray[0][:40]!r}, after <{name}_START>, is not a cell such as (0,1)")
    return [(int(row), int(column)) for row, column in re.findall(_CELL, section)]


def _way(one: Cell, other: Cell) -> int:
    step = (other[0] - one[0], other[1] - one[1])
    if step not in _WAYS:
        raise InputError(f"cell {one} and cell {other} are not neighbours")
    return _WAYS[step]


def _check_size(rows: int, columns: int) -> None:
    if max(rows, columns) > MAX_SIDE:
        raise InputError(f"the maze is larger than the limit of {MAX_SIDE} cells a side")
