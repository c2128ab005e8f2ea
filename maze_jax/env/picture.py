"""A maze as a picture. Cell (row, column) is centred on x = column, y = row."""

import string
from collections.abc import Sequence
from typing import Protocol

import jax
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch
from matplotlib.ticker import MaxNLocator

from maze_jax import plot_style
from maze_jax.aliases import Tree
from maze_jax.env.cells import MAX_PITS, MOVES, Action, Side, Tile

PLAYER_COLOUR = plot_style.VERMILION

_SYMBOLS = " KTE~↑↓←→123456789"  # Indexed by Tile.
_OBJECT = (1, 0.95, 0.75)
_RIVER = (0.78, 0.89, 0.98)
_PIT = (0.8, 0.8, 0.8)
_GEAR = (0.8, 0.93, 0.78)
_GROUND = np.array([(1, 1, 1), *[_OBJECT] * 3, *[_RIVER] * 5, *[_PIT] * MAX_PITS])
_NAMES = {
    Tile.KEY: "K: key",
    Tile.CHEST: "T: treasure",
    Tile.EXIT_KEY: "E: exit key",
    Tile.MOUTH: "river, to its mouth ~",
    Tile.PIT: "pit, to the next",
}
_FULL_SIZE_CELL = 0.8  # Inches. In a smaller cell, symbols and lines shrink with it.
_LEGEND_COLUMN = 1.6  # Inches.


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
    @property
    def boat(self) -> Tree: ...
    @property
    def grenades(self) -> Tree: ...
    def drawn_tiles(self) -> jax.Array: ...


def symbol_scale(cell_inches: float) -> float:
    """Returns the size of symbols and lines in cells of this size, as a share of their full size."""
    return min(1.0, cell_inches / _FULL_SIZE_CELL)


def _symbol_points(scale: float) -> float:
    """Returns the type size of a cell's symbol. It is smaller than other text only where the cell cannot hold more."""
    cell_points = 72 * _FULL_SIZE_CELL * scale
    return min(max(15 * scale**0.8, plot_style.TEXT_POINTS), 0.8 * cell_points)


def label_axes(axes: Axes, maze: Board, *, shows_rows: bool = True, shows_columns: bool = True) -> None:
    """Numbers the rows and columns, and leaves room for a move through the exit."""
    rows, columns = np.asarray(maze.size).tolist()
    axes.set(xlim=(-0.8, columns - 0.2), ylim=(rows - 0.2, -0.8), aspect="equal", xlabel="Column", ylabel="Row")
    axes.set_frame_on(False)
    for axis, cells, is_shown in ((axes.xaxis, columns, shows_columns), (axes.yaxis, rows, shows_rows)):
        axis.set_visible(is_shown)
        if is_shown:  # Making ticks takes longer than drawing a maze.
            plot_style.size_axis(axis)
            axis.set_tick_params(length=0, pad=0)
            axis.set_ticks(_ticks(cells))


def _ticks(cells: int) -> list[int]:
    ticks = MaxNLocator(8, integer=True, min_n_ticks=1).tick_values(0, max(cells - 1, 1))
    return [int(tick) for tick in ticks if 0 <= tick < cells]


def draw_cells(axes: Axes, values: np.ndarray, maze: Board, **style: Tree) -> None:
    """Stretches an image over the board, and leaves the limits of the axes as they are."""
    rows, columns = np.asarray(maze.size).tolist()
    axes.imshow(values, extent=(-0.5, columns - 0.5, rows - 0.5, -0.5), interpolation="nearest", **style)


def wall_segments(walls_N3: np.ndarray) -> list[np.ndarray]:
    """Returns the two ends, as (x, y), of each wall that is given as a row, a column and a direction."""
    steps = MOVES[walls_N3[:, 2]]
    middles = walls_N3[:, :2] + steps / 2
    along = steps[:, ::-1] / 2
    return list(np.stack([middles - along, middles + along], 1)[..., ::-1])


def cell_styles(maze: Board) -> tuple[np.ndarray, dict[tuple[int, int], str]]:
    """Returns the colour of every cell, and the symbols by cell. A cell without a symbol is white."""
    rows, columns = np.asarray(maze.size).tolist()
    tiles = np.asarray(maze.tiles)[:rows, :columns]
    ground = _GROUND[tiles]
    symbols = {(row, column): _SYMBOLS[tiles[row, column]] for row, column in np.argwhere(tiles).tolist()}
    symbols |= _pit_symbols(maze)
    for cell, (symbol, _) in _gear_on_board(maze).items():
        ground[cell] = _GEAR
        symbols[cell] = symbol
    return ground, symbols


def draw_maze(axes: Axes, maze: Board, scale: float) -> None:
    """Draws the ground, the walls, the symbols and the start."""
    rows, columns = np.asarray(maze.size).tolist()
    sides = np.asarray(maze.sides)[:rows, :columns]
    ground, symbols = cell_styles(maze)
    draw_cells(axes, ground, maze)
    walls = wall_segments(np.argwhere((sides == Side.WALL) | (sides == Side.MONOLITH)))
    axes.add_collection(LineCollection(walls, color="black", linewidth=3 * scale, capstyle="round"), autolim=False)
    for (row, column), symbol in symbols.items():
        axes.text(column, row, symbol, ha="center", va="center", size=_symbol_points(scale))
    row, column = np.asarray(maze.start).tolist()
    axes.add_patch(Circle((column, row), 0.21, edgecolor=PLAYER_COLOUR, fill=False, linewidth=1.3 * scale))


def draw_believed_map(axes: Axes, shut_HW4: np.ndarray, symbols_HW: np.ndarray, scale: float) -> None:
    """Draws what a player takes the maze to be. A wall is as dark as it is likely."""
    # An inner wall is predicted from both its sides, and drawn once with their mean.
    shut = shut_HW4.copy()
    shut[:-1, :, Action.DOWN] = (shut[:-1, :, Action.DOWN] + shut[1:, :, Action.UP]) / 2
    shut[:, :-1, Action.RIGHT] = (shut[:, :-1, Action.RIGHT] + shut[:, 1:, Action.LEFT]) / 2
    shut[1:, :, Action.UP] = 0
    shut[:, 1:, Action.LEFT] = 0
    walls = np.argwhere(shut > 0)
    colours = np.zeros((len(walls), 4))
    colours[:, 3] = np.clip(shut[*walls.T], 0, 1) ** 2  # Squared, since the eye takes half opacity for more.
    axes.add_collection(LineCollection(wall_segments(walls), colors=colours, linewidth=3 * scale), autolim=False)
    for row, column in np.argwhere(symbols_HW != " ").tolist():
        axes.text(column, row, symbols_HW[row, column], ha="center", va="center", size=_symbol_points(scale))


def _pit_symbols(maze: Board) -> dict[tuple[int, int], str]:
    """With several cycles of pits, a letter tells them apart: a1 leads to a2, and b1 to b2."""
    tiles = np.asarray(maze.tiles)
    if not np.any(tiles >= Tile.PIT):
        return {}
    drawn = np.asarray(maze.drawn_tiles())
    earlier_pits = tiles - drawn  # Those of the cycles before a pit's own.
    cycles = np.unique(earlier_pits[tiles >= Tile.PIT]).tolist()
    symbols = {}
    for row, column in np.argwhere(tiles >= Tile.PIT).tolist():
        letter = string.ascii_lowercase[cycles.index(earlier_pits[row, column])] if len(cycles) > 1 else ""
        symbols[row, column] = letter + _SYMBOLS[drawn[row, column]]
    return symbols


def _gear_on_board(maze: Board) -> dict[tuple[int, int], tuple[str, str]]:
    """Returns the symbol and the name of the boat and of the pack of grenades, by cell."""
    found = {}
    for gear, symbol, name in ((maze.boat, "B", "boat"), (maze.grenades, "G", "grenades ({count})")):
        if gear is not None and gear.cell[0] >= 0:
            found[int(gear.cell[0]), int(gear.cell[1])] = symbol, name.format(count=int(gear.count))
    return found


def legend_handles(maze: Board) -> list[Artist]:
    """Names what this maze holds. In a maze without an exit, T is a puzzle's target."""
    names = dict(_NAMES)
    if not np.any(np.asarray(maze.sides) == Side.EXIT):
        names[Tile.CHEST] = "T: target"
    if "b1" in _pit_symbols(maze).values():
        names[Tile.PIT] = "pit, to the next of its letter"
    start = Line2D([], [], color=PLAYER_COLOUR, marker="o", markersize=6, fillstyle="none", ls="", label="start")
    tiles = [Patch(color=_GROUND[tile], label=name) for tile, name in names.items() if tile in np.asarray(maze.tiles)]
    gear = [Patch(color=_GEAR, label=f"{symbol}: {name}") for symbol, name in _gear_on_board(maze).values()]
    return [start, *tiles, *gear]


def legend_columns(figure_inches: float) -> int:
    return max(2, int(figure_inches / _LEGEND_COLUMN))


def add_legend(figure: Figure, handles: Sequence[Artist]) -> None:
    """Puts the legend below everything else in the figure."""
    figure.legend(
        handles=handles,
        loc="outside lower center",
        ncols=legend_columns(figure.get_figwidth()),
        frameon=False,
        fontsize=plot_style.TEXT_POINTS,
        handlelength=1.6,
        columnspacing=1,
    )


def maze_figure(maze: Board) -> Figure:
    """Draws the maze alone."""
    side = plot_style.COLUMN_INCHES - 0.4
    figure = plot_style.new_figure(side + 1)
    axes = figure.add_subplot()
    label_axes(axes, maze)
    draw_maze(axes, maze, symbol_scale(side / (int(np.max(maze.size)) + 0.6)))
    add_legend(figure, legend_handles(maze))
    return figure
