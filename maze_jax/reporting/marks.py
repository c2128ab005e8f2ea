"""What each action of a walk leaves on a picture: arrows for moves, and signs for bumps, looks and bombs."""

import enum
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from maze_jax import plot_style
from maze_jax.aliases import Json
from maze_jax.env import picture
from maze_jax.env.cells import BOMB, LOOK, MOVES, Side, Tile, is_arrow
from maze_jax.env.maze import Maze

Cell = tuple[int, int]

_MAX_DRIFT = 2
# A mark keeps to the right of its way, so that the way back has room beside it. Both are in cells.
_LANE = 0.11
_NUMBER_LANE = 0.31
# These two are shares of the type size.
_DIGIT_WIDTH = 0.64
_DIGIT_HEIGHT = 0.75
_BLOWN_COLOUR = plot_style.PURPLE


class Kind(enum.Enum):
    """Each value is the mark's name in a legend, its colour and its marker. No two kinds differ in colour alone."""

    MOVE = "move", picture.PLAYER_COLOUR, ">"
    DRIFT = "carried by the river", plot_style.BLUE, ">"
    JUMP = "through a pit", plot_style.BLACK, ">"
    BLOCKED = "blocked move", picture.PLAYER_COLOUR, "x"
    LOOK = "look", plot_style.GREEN, "D"
    BOMB = "bomb", _BLOWN_COLOUR, "*"

    def __init__(self, label: str, colour: str, marker: str) -> None:
        self.label = label
        self.colour = colour
        self.marker = marker


class Mark(NamedTuple):
    kind: Kind
    cell: Cell
    towards: Cell


class _Sign(NamedTuple):
    """Where a marker stands, in cells ahead of its cell's centre and to the right, and its full size in points."""

    ahead: float
    right: float
    size: float


_SIGNS = {Kind.BLOCKED: _Sign(0.39, _LANE, 6), Kind.LOOK: _Sign(0.36, 0, 4), Kind.BOMB: _Sign(0.5, 0, 13)}


def marks_of(maze: Maze, start: Cell, action: int, end: Cell, *, wins: bool) -> list[Mark]:
    """Returns the marks of an action that the rules say led from `start` to `end`, in the maze as it then was."""
    ahead = _beside(start, action % 4)
    if action >= LOOK:
        return [Mark(Kind.BOMB if action >= BOMB else Kind.LOOK, start, ahead)]
    if wins:
        return [Mark(Kind.MOVE, start, ahead)]

    is_open = maze.sides[*start, action] == Side.OPEN
    marks = [Mark(Kind.MOVE if is_open else Kind.BLOCKED, start, ahead)]
    cell = ahead if is_open else start
    for _ in range(_MAX_DRIFT):
        tile = int(maze.tiles[cell])
        if cell != end and is_arrow(tile):
            marks.append(Mark(Kind.DRIFT, cell, _beside(cell, tile - Tile.RIVER)))
            cell = marks[-1].towards
    if cell != end:
        marks.append(Mark(Kind.JUMP, cell, end))
    return marks


def _beside(cell: Cell, direction: int) -> Cell:
    rows, columns = MOVES[direction].tolist()
    return cell[0] + rows, cell[1] + columns


def draw_marks(axes: Axes, marks: Collection[Mark], scale: float, alpha: float = 1.0) -> None:
    """Draws the marks, one kind at a time. `scale` is the board's `symbol_scale`."""
    for kind in Kind:
        chosen = [mark for mark in marks if mark.kind is kind]
        if not chosen:
            continue
        if kind is Kind.JUMP:
            _draw_jumps(axes, chosen, scale, alpha)
        elif kind in _SIGNS:
            _draw_signs(axes, chosen, scale, alpha)
        else:
            _draw_arrows(axes, chosen, scale, alpha)


def _draw_signs(axes: Axes, marks: Sequence[Mark], scale: float, alpha: float) -> None:
    kind = marks[0].kind
    sign = _SIGNS[kind]
    scale = scale**0.6  # A sign that shrank with its cell would vanish in print.
    style: Json = {"markersize": sign.size * scale, "markeredgewidth": 1.3 * scale, "alpha": alpha, "zorder": 4}
    axes.plot(*_points(marks, sign.ahead, sign.right).T, kind.marker, color=kind.colour, **style)


def _draw_arrows(axes: Axes, marks: Sequence[Mark], scale: float, alpha: float) -> None:
    kind = marks[0].kind
    style: Json = {"units": "xy", "width": 0.035, "headwidth": 3.5, "headlength": 4, "headaxislength": 3.6}
    if kind is Kind.MOVE:
        lane = _LANE
        style |= {"color": kind.colour}
    else:  # The current is hollow, and keeps to the middle, between the lanes of the player's own moves.
        lane = 0
        style |= {"width": 0.06, "headwidth": 3, "facecolor": "white", "edgecolor": kind.colour, "linewidth": scale}
    tails = _points(marks, 0.26, lane)
    arrows = _points(marks, 0.48, 0) - _points(marks, 0, 0)
    axes.quiver(*tails.T, *arrows.T, angles="xy", scale=1, alpha=alpha, zorder=3, **style)


def _draw_jumps(axes: Axes, jumps: Sequence[Mark], scale: float, alpha: float) -> None:
    for jump in jumps:
        arrow = FancyArrowPatch(
            jump.cell[::-1],
            jump.towards[::-1],
            connectionstyle="arc3,rad=0.25",
            arrowstyle="-|>",
            mutation_scale=12 * scale,
            shrinkA=11 * scale,
            shrinkB=11 * scale,
            linestyle=":",
            linewidth=1.2 * scale,
            color=Kind.JUMP.colour,
            alpha=alpha,
        )
        axes.add_patch(arrow)


def _points(marks: Sequence[Mark], ahead: float, right: float) -> np.ndarray:
    """Returns for each mark the (x, y) that lies so far ahead of its cell, and so far to the right."""
    cells = np.array([mark.cell[::-1] for mark in marks])
    forward = np.array([mark.towards[::-1] for mark in marks]) - cells
    return cells + ahead * forward + right * forward[:, ::-1] * (-1, 1)


class Number(NamedTuple):
    """The text beside a move, and its centre in cells."""

    text: str
    x: float
    y: float


def numbers_of(marks_by_step: Sequence[Sequence[Mark]]) -> list[Number]:
    """Returns for each move the number of the action that first made it, with a plus if others did later."""
    steps_by_mark: dict[Mark, list[int]] = {}
    for step, marks in enumerate(marks_by_step, 1):
        if marks and marks[0].kind in (Kind.MOVE, Kind.BLOCKED):
            steps_by_mark.setdefault(marks[0], []).append(step)
    numbers = []
    for mark, steps in steps_by_mark.items():
        [(x, y)] = _points([mark], 0.5 if mark.kind is Kind.MOVE else 0.36, _NUMBER_LANE)
        numbers.append(Number(f"{steps[0]}+" if len(steps) > 1 else str(steps[0]), x, y))
    return numbers


def numbers_overlap(numbers: Sequence[Number], cell_inches: float) -> bool:
    """Returns whether any two numbers would run into each other, in cells of that size."""
    em = plot_style.TEXT_POINTS / 72 / cell_inches
    for first, second in itertools.combinations(numbers, 2):
        mean_length = (len(first.text) + len(second.text)) / 2
        if abs(first.x - second.x) < _DIGIT_WIDTH * em * mean_length and abs(first.y - second.y) < _DIGIT_HEIGHT * em:
            return True
    return False


def draw_numbers(axes: Axes, numbers: Sequence[Number]) -> None:
    for text, x, y in numbers:
        axes.annotate(text, (x, y), ha="center", va="center", size=plot_style.TEXT_POINTS, color="#7a3000", zorder=5)


def draw_blown_walls(axes: Axes, before: Maze, after: Maze, scale: float) -> None:
    """Dots the walls that stood in the first maze and are gone in the second."""
    walls = np.argwhere(np.asarray(before.sides) != np.asarray(after.sides))
    # A wall is a side of two cells. Drawn from both, its dashes would fill each other's gaps.
    walls = walls[walls[:, 2] % 2 == 1]
    style: Json = {"color": _BLOWN_COLOUR, "linewidth": 3 * scale, "linestyle": ":"}
    axes.add_collection(LineCollection(picture.wall_segments(walls), **style), autolim=False)


def legend_handles(
    marks_by_step: Sequence[Sequence[Mark]], labels: Mapping[Kind, str], *, has_blown_walls: bool
) -> list[Artist]:
    """Names the kinds of mark that occur. `labels` replaces some of their names."""
    kinds = {mark.kind for mark in itertools.chain.from_iterable(marks_by_step)}
    handles = [_legend_handle(kind, labels.get(kind, kind.label)) for kind in Kind if kind in kinds]
    if has_blown_walls:
        handles.append(Line2D([], [], color=_BLOWN_COLOUR, linewidth=2, linestyle=":", label="blown wall"))
    return handles


def _legend_handle(kind: Kind, label: str) -> Artist:
    lines = {Kind.MOVE: "-", Kind.DRIFT: "-", Kind.JUMP: ":"}
    handle = Line2D([], [], color=kind.colour, marker=kind.marker, ms=4.5, ls=lines.get(kind, ""), lw=1, label=label)
    if kind is Kind.DRIFT:
        handle.set_markerfacecolor("white")
    return handle
