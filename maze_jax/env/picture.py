"""A maze as a picture. Cell (row, column) is centred on x = column, y = row."""

import io
from collections.abc import Sequence
from typing import Protocol

import jax
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from maze_jax.env.cells import MAX_PITS, MOVES, Side, Tile

PLAYER_COLOUR = "#d1495b"
_SYMBOLS = " KTE~↑↓←→123456789"  # Indexed by Tile.
_OBJECT, _RIVER, _PIT = (1, 0.95, 0.75), (0.78, 0.89, 0.98), (0.8, 0.8, 0.8)
_GROUND = np.array([(1, 1, 1), *[_OBJECT] * 3, *[_RIVER] * 5, *[_PIT] * MAX_PITS])
_NAMES = {
    Tile.KEY: "K: key",
    Tile.CHEST: "T: treasure",
    Tile.EXIT_KEY: "E: exit key",
    Tile.MOUTH: "river, to its mouth ~",
    Tile.PIT: "pit, to the next",
}


class Board(Protocol):
    """What is drawn of a `Maze`."""

    @property
    def sides(self) -> jax.Array: ...
    @property
    def tiles(self) -> jax.Array: ...
    @property
    def size(self) -> jax.Array: ...
    @property
    def start(self) -> jax.Array: ...
    def drawn_tiles(self) -> jax.Array: ...


def scale(maze: Board) -> float:
    """Of symbols and lines, which shrink on a large board."""
    return min(1.0, 5 / int(np.max(maze.size)))


def label_axes(axes: Axes, maze: Board) -> None:
    rows, columns = np.asarray(maze.size).tolist()
    axes.set(xlim=(-0.6, columns - 0.4), ylim=(rows - 0.4, -0.6), aspect="equal", xlabel="Column", ylabel="Row")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    axes.tick_params(length=0)
    axes.set_frame_on(False)


def draw_maze(axes: Axes, maze: Board, *, ground: bool = True) -> None:
    """Without `ground`, only the walls and the symbols are drawn."""
    rows, columns = np.asarray(maze.size).tolist()
    sides, tiles = np.asarray(maze.sides)[:rows, :columns], np.asarray(maze.drawn_tiles())[:rows, :columns]
    if ground:
        axes.imshow(_GROUND[tiles])
    closed = np.argwhere((sides == Side.WALL) | (sides == Side.MONOLITH))
    middles, along = closed[:, :2] + MOVES[closed[:, 2]] / 2, MOVES[closed[:, 2], ::-1] / 2
    segments = np.stack([middles - along, middles + along], 1)[..., ::-1]
    axes.add_collection(LineCollection(list(segments), color="black", linewidth=3 * scale(maze), capstyle="round"))
    for row, column in np.argwhere(tiles).tolist():
        axes.text(column, row, _SYMBOLS[tiles[row, column]], ha="center", va="center", size=15 * scale(maze))
    label_axes(axes, maze)


def draw_start(axes: Axes, maze: Board) -> None:
    axes.plot(maze.start[1], maze.start[0], "o", color=PLAYER_COLOUR, markersize=20 * scale(maze), fillstyle="none")


def add_legend(figure: Figure, maze: Board, more: Sequence[Artist] = ()) -> None:
    """Names what this maze holds. In a maze without an exit, T is a puzzle's target."""
    names = _NAMES if np.any(np.asarray(maze.sides) == Side.EXIT) else _NAMES | {Tile.CHEST: "T: target"}
    held = [Patch(color=_GROUND[tile], label=name) for tile, name in names.items() if tile in np.asarray(maze.tiles)]
    start = Line2D([], [], color=PLAYER_COLOUR, marker="o", fillstyle="none", linestyle="", label="start")
    columns = max(3, int(figure.get_figwidth() / 1.6))
    figure.legend(handles=[start, *more, *held], loc="outside lower center", ncols=columns, frameon=False, fontsize=8)


def maze_figure(maze: Board, more: Sequence[Artist] = ()) -> Figure:
    figure = Figure(figsize=(4.4, 4.6), dpi=100 / scale(maze) ** 0.5, layout="constrained")
    axes = figure.add_subplot()
    draw_maze(axes, maze)
    draw_start(axes, maze)
    add_legend(figure, maze, more)
    return figure


def encoded(figure: Figure, file_format: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=file_format)
    return file.getvalue()
