"""A maze and a walk as a picture, and pictures as a file."""

import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from maze_jax.data.walks import walk_in
from maze_jax.env.maze import MOVES, Maze, Side, Tile, is_arrow
from maze_jax.env.puzzles import Puzzle, solve
from maze_jax.errors import InputError
from maze_jax.formats.map_text import SYMBOLS

STILLS = (".png", ".svg", ".pdf")
ANIMATIONS = (".gif",)
MOST_FRAMES = 300
_MILLISECONDS_A_FRAME = 700
_LABELS = {**dict(enumerate(SYMBOLS)), Tile.MOUTH: "~", **dict(enumerate("↑↓←→", Tile.RIVER))}
_WALK = "#d1495b"


def picture_format(flag: str, path: str, allowed: Sequence[str]) -> str:
    suffix = PurePath(path).suffix.lower()
    if suffix not in allowed:
        raise InputError(f"{flag} must end in {' or '.join(allowed)}")
    return suffix[1:]


def puzzle_maze(puzzle: Puzzle) -> Maze:
    """With a chest on the target, which is drawn as T."""
    tiles = np.zeros(puzzle.maze.canvas, np.int8)
    tiles[*puzzle.target] = Tile.CHEST
    return puzzle.maze.replace(tiles=tiles)


def solution_cells(puzzle: Puzzle) -> np.ndarray:
    return np.asarray(jax.jit(solve)(puzzle).cells(puzzle.maze.start))


def walk_cells(maze: Maze, actions: Sequence[int], *, is_trace: bool) -> np.ndarray:
    """The start, and the cell after each action."""
    if not len(actions):
        return np.array([maze.start])
    trajectory = walk_in(maze, actions, is_trace=is_trace)[1]
    return np.array([maze.start, *np.asarray(trajectory.states.position)])


def legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    for text in figure.legend(handles, names, loc="outside right center", frameon=False).get_texts():
        text.set_parse_math(False)  # A run's name is text, whatever dollar signs it has.


def draw_maze(axes: Axes, maze: Maze, *, ground: bool = True) -> None:
    """Cell (row, column) is centred on x = column, y = row. Without `ground`, only walls and symbols are drawn."""
    rows, columns = np.asarray(maze.size).tolist()
    sides, tiles = np.asarray(maze.sides)[:rows, :columns], np.asarray(maze.tiles)[:rows, :columns]
    if ground:
        colours = np.array([(1, 1, 1), (1, 0.95, 0.75), (0.78, 0.89, 0.98), (0.8, 0.8, 0.8)])
        axes.imshow(colours[np.searchsorted([Tile.EMPTY, Tile.EXIT_KEY, Tile.PIT - 1], tiles)])
    closed = np.argwhere((sides == Side.WALL) | (sides == Side.MONOLITH))
    middles, along = closed[:, :2] + MOVES[closed[:, 2]] / 2, MOVES[closed[:, 2], ::-1] / 2
    segments = np.stack([middles - along, middles + along], 1)[..., ::-1]
    axes.add_collection(LineCollection(list(segments), color="black", linewidth=3 * _scale(maze), capstyle="round"))
    for row, column in np.argwhere(tiles).tolist():
        axes.text(column, row, _LABELS[tiles[row, column]], ha="center", va="center", size=15 * _scale(maze))
    axes.set(xlim=(-0.6, columns - 0.4), ylim=(rows - 0.4, -0.6), aspect="equal")
    axes.set_axis_off()


def draw_walk(axes: Axes, maze: Maze, cells: np.ndarray) -> None:
    """A ring at the first cell, a line through all, and a disc on the last."""
    rows, columns, size = *np.asarray(cells).T, 20 * _scale(maze)
    line = np.array([cells[0], *(cell for pair in itertools.pairwise(cells) for cell in _way(maze, *pair))])
    axes.plot(line[:, 1], line[:, 0], color=_WALK, linewidth=size / 8, alpha=0.45)
    axes.plot(columns[0], rows[0], "o", color=_WALK, markersize=size, fillstyle="none")
    axes.plot(columns[-1], rows[-1], "o", color=_WALK, markersize=size, alpha=0.75)


def still(figure: Figure, file_format: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=file_format)
    return file.getvalue()


def animation(figures: Iterable[Figure]) -> bytes:
    """A GIF that rests on its last frame, and then repeats."""
    frames = [Image.open(io.BytesIO(still(figure, "png"))).convert("RGB") for figure in figures]
    file, durations = io.BytesIO(), [_MILLISECONDS_A_FRAME] * (len(frames) - 1) + [3 * _MILLISECONDS_A_FRAME]
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return file.getvalue()


def walk_figure(maze: Maze, cells: np.ndarray, title: str = "") -> Figure:
    figure = Figure(figsize=(4, 4.2 if title else 3.7), dpi=100 / _scale(maze) ** 0.5)
    axes = figure.add_axes((0.03, 0.02, 0.94, 0.88 if title else 0.96))
    draw_maze(axes, maze)
    draw_walk(axes, maze, cells)
    figure.suptitle(title, parse_math=False)
    return figure


def walk_scenes(maze: Maze, cells: np.ndarray, titles: Sequence[str]) -> Iterator[Figure]:
    return (walk_figure(maze, cells[: at + 1], title) for at, title in enumerate(titles))


def _way(maze: Maze, start: np.ndarray, end: np.ndarray) -> list[Any]:
    """The cells that one action leads through, down any river. A jump from a pit breaks the line."""
    for first in (start, *(start + MOVES)[np.asarray(maze.sides)[*start] == Side.OPEN]):
        way = [first]
        while len(way) < 3 and is_arrow(tile := maze.tiles[*way[-1]]):
            way.append(way[-1] + MOVES[tile - Tile.RIVER])
        if np.array_equal(way[-1], end):
            return way
    return [(np.nan, np.nan), end]


def _scale(maze: Maze) -> float:
    return min(1.0, 5 / int(np.max(maze.size)))
