"""A maze as arrays.

Shapes: H and W are the rows and columns of the canvas. A smaller board lies at its top left.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from maze_jax.env.cells import MAX_PITS, Tile


class Maze(struct.PyTreeNode):
    """Everything about a maze that no action changes.

    Attributes:
        sides: int8 [H, W, 4], the `Side` that each `Action` meets.
        tiles: int8 [H, W], a `Tile` for each cell.
        size: int32 [2], the board's rows and columns.
        start: int32 [2], the player's first cell.
        pits: int16 [9, 2]. Pit k leads to the cell in row k + 1, and the ninth to that in row 0. So with one cycle
            these are the pits' own cells, and spare rows repeat the first. Several cycles are numbered in turn.
    """

    sides: jax.Array
    tiles: jax.Array
    size: jax.Array
    start: jax.Array
    pits: jax.Array

    @property
    def canvas(self) -> tuple[int, int]:
        """The rows and columns of the arrays, which may exceed the board's."""
        return self.tiles.shape[-2], self.tiles.shape[-1]

    def drawn_tiles(self) -> jax.Array:
        """The tiles as a map shows them, on which each cycle numbers its pits from the start."""
        tiles, numbers = jnp.asarray(self.tiles), np.arange(MAX_PITS, dtype=np.int8)
        closes = tiles[*jnp.roll(self.pits, -1, 0).T] - int(Tile.PIT) <= numbers
        earlier = closes & (tiles[..., None] - int(Tile.PIT) > numbers)
        return tiles - jnp.max(earlier * (numbers + 1), -1)

    def _repr_png_(self) -> bytes | None:
        """For a notebook. A stack of mazes has no picture."""
        from maze_jax.env import picture  # Late, since Matplotlib is slow to import.

        return picture.encoded(picture.maze_figure(self), "png") if self.tiles.ndim == 2 else None


def pad_maze(maze: Maze, canvas: tuple[int, int]) -> Maze:
    """On a canvas at least as large. The arrays stay NumPy's if they are."""
    xp, padding = maze.tiles.__array_namespace__(), [(0, more) for more in np.subtract(canvas, maze.canvas).tolist()]
    return maze.replace(sides=xp.pad(maze.sides, [*padding, (0, 0)]), tiles=xp.pad(maze.tiles, padding))


def on_board(size: jax.Array, canvas: tuple[int, int]) -> jax.Array:
    """Marks the cells of a canvas that a board of this size covers."""
    return (jnp.arange(canvas[0])[:, None] < size[0]) & (jnp.arange(canvas[1]) < size[1])


def cell_grid(canvas: tuple[int, int]) -> np.ndarray:
    """Each cell's own (row, column), as [H, W, 2]."""
    return np.moveaxis(np.indices(canvas, np.int32), 0, -1)


def best_cell(score_HW: jax.Array) -> jax.Array:
    """The (row, column) with the highest score."""
    # Row by row: XLA vectorises a maximum on a CPU, but not an argmax.
    row = jnp.argmax(score_HW.max(1))
    return jnp.stack([row, jnp.argmax(score_HW[row])])


def only(cell: jax.Array, canvas: tuple[int, int]) -> jax.Array:
    """A mask of one cell."""
    return (jnp.arange(canvas[0])[:, None] == cell[0]) & (jnp.arange(canvas[1]) == cell[1])


def neighbours(grid_HW: jax.Array, outside: int | bool) -> jax.Array:
    """What lies beyond each side of each cell, as [H, W, 4]."""
    padded = jnp.pad(grid_HW, 1, constant_values=outside)
    return jnp.stack([padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]], -1)
