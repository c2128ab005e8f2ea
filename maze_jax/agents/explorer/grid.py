"""Tables of nearby cells. C is the number of cells on a square canvas, row by row; index C means off the canvas."""

import functools

import numpy as np

from maze_jax.aliases import Tree


def diamond(radius: int) -> np.ndarray:
    """Returns the offsets within a number of steps, nearest first, as [N, 2]."""
    span = range(-radius, radius + 1)
    offsets = [(row, column) for row in span for column in span if abs(row) + abs(column) <= radius]
    return np.array(sorted(offsets, key=lambda offset: abs(offset[0]) + abs(offset[1])), np.int32)


def coordinates(side: int) -> np.ndarray:
    """Returns each cell's row and column, as [C, 2]."""
    return np.stack(np.divmod(np.arange(side * side, dtype=np.int32), side), -1)


@functools.cache
def nearby(side: int, radius: int) -> np.ndarray:
    """Returns the cell at each offset of a diamond around each cell, as [C, N]."""
    cells = coordinates(side)[:, None] + diamond(radius)
    inside = np.all((cells >= 0) & (cells < side), -1)
    return np.where(inside, cell_index(cells, side), side * side).astype(np.int32)


@functools.cache
def offset_classes(side: int, radius: int) -> np.ndarray:
    """Returns for each pair of cells the second's place in the first's diamond, or N beyond it, as [C, C]."""
    matches = nearby(side, radius)[:, None, :] == np.arange(side * side)[:, None]
    return np.where(matches.any(-1), matches.argmax(-1), matches.shape[-1]).astype(np.int32)


def cell_index(cell: Tree, side: int) -> Tree:
    return cell[..., 0] * side + cell[..., 1]


def on_board(size: Tree, side: int) -> Tree:
    """Marks the cells that a board covers, as [C]."""
    return (size > coordinates(side)).all(-1)
