"""A maze as arrays.

Shapes: H and W are the rows and columns of the canvas. A smaller board lies at its top left.
"""

from collections.abc import Collection

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from maze_jax.aliases import Tree
from maze_jax.env.cells import ALL_ACTIONS, BOMB, LOOK, MAX_PITS, Tile
from maze_jax.errors import InputError

NOWHERE = (-1, -1)
GEAR = ("boat", "grenades", "flashlight")
OPTIONAL_FIELDS = (*GEAR, "budget")


class Gear(struct.PyTreeNode):
    """A maze's boat, grenades or flashlight.

    Attributes:
        enabled: bool, whether the maze has this mechanic. It is false only where mazes with and without it are mixed.
        cell: int32 [2], where the boat or the pack of grenades lies, or (-1, -1). Its tile is empty.
        count: int32, the grenades in the pack, or the flashlight's charges.
    """

    enabled: jax.Array
    cell: jax.Array
    count: jax.Array

    @classmethod
    def of(cls, cell: tuple[int, int] = NOWHERE, count: int = 0, *, enabled: bool = True) -> "Gear":
        """Makes the gear from plain numbers.

        Args:
            cell: the row and column of the boat or the pack.
            count: the grenades in the pack, or the flashlight's charges.
            enabled: whether the maze has this mechanic.
        """
        arrays: list[Tree] = [np.asarray(enabled), np.asarray(cell, np.int32), np.asarray(count, np.int32)]
        return cls(*arrays)


class Maze(struct.PyTreeNode):
    """Everything about a maze that no action changes.

    Attributes:
        sides: int8 [H, W, 4], the `Side` that each `Action` meets.
        tiles: int8 [H, W], a `Tile` for each cell.
        size: int32 [2], the board's rows and columns.
        start: int32 [2], the player's first cell.
        pits: int16 [9, 2]. Pit k leads to the cell in row k + 1, and the ninth to that in row 0. So with one cycle
            these are the pits' own cells, and spare rows repeat the first. Several cycles are numbered in turn.
        boat, grenades, flashlight: a `Gear`, or None in a maze without that mechanic.
        budget: int32, the steps that the game allows. With None or 0 it is the usual one for the board's size.
    """

    sides: jax.Array
    tiles: jax.Array
    size: jax.Array
    start: jax.Array
    pits: jax.Array
    boat: Gear | None = None
    grenades: Gear | None = None
    flashlight: Gear | None = None
    budget: jax.Array | None = None

    @property
    def has_gear(self) -> bool:
        """Whether the maze needs more than the classic rules."""
        return any(getattr(self, name) is not None for name in GEAR)

    @property
    def actions(self) -> tuple[str, ...]:
        """The words of the actions that the game lists. A stack lists those that any of its mazes has."""
        words = ALL_ACTIONS[:LOOK]
        if may_use(self.flashlight):
            words += ALL_ACTIONS[LOOK:BOMB]
        if may_use(self.grenades):
            words += ALL_ACTIONS[BOMB:]
        return words

    @property
    def canvas(self) -> tuple[int, int]:
        """The rows and columns of the arrays, which may exceed the board's."""
        return self.tiles.shape[-2], self.tiles.shape[-1]

    def drawn_tiles(self) -> jax.Array:
        """Returns the tiles as a map shows them, on which each cycle numbers its pits from the start."""
        tiles = jnp.asarray(self.tiles)
        numbers = np.arange(MAX_PITS, dtype=np.int8)
        # A pit that leads back to one with a number no higher closes a cycle, and later pits count from there.
        closes = tiles[*jnp.roll(self.pits, -1, 0).T] - int(Tile.PIT) <= numbers
        earlier = closes & (tiles[..., None] - int(Tile.PIT) > numbers)
        return tiles - jnp.max(earlier * (numbers + 1), -1)

    def _repr_png_(self) -> bytes | None:
        """Returns a picture for a notebook. A stack of mazes has none."""
        from maze_jax.env.picture import maze_figure  # Late, since Matplotlib is slow to import.
        from maze_jax.plot_style import encoded

        return encoded(maze_figure(self), "png") if self.tiles.ndim == 2 else None


def pad_maze(maze: Maze, canvas: tuple[int, int]) -> Maze:
    """Puts a maze or a stack on a canvas at least as large. The arrays stay NumPy's if they are."""
    xp = maze.tiles.__array_namespace__()
    padding = [(0, 0)] * (maze.tiles.ndim - 2) + [(0, more) for more in np.subtract(canvas, maze.canvas).tolist()]
    return maze.replace(sides=xp.pad(maze.sides, [*padding, (0, 0)]), tiles=xp.pad(maze.tiles, padding))


def may_use(gear: Gear | None) -> bool:
    """Returns whether a maze, or any maze of a stack, has the mechanic. Under `jit`, whether it could."""
    if gear is None:
        return False
    return isinstance(gear.enabled, jax.core.Tracer) or bool(np.any(gear.enabled))


def with_fields(maze: Maze, names: Collection[str] = OPTIONAL_FIELDS) -> Maze:
    """Fills those optional fields that are None with values that change nothing, so that unlike mazes stack."""
    rows = maze.tiles.shape[:-2]
    for name in names:
        if getattr(maze, name) is None:
            absent = np.int32(0) if name == "budget" else Gear.of(enabled=False)
            maze = maze.replace(**{name: jax.tree.map(lambda x: np.broadcast_to(x, rows + x.shape), absent)})
    return maze


def plain_maze(maze: Maze) -> Maze:
    """Returns what a map shows of a maze or a stack. A flashlight and a budget change no move, so they are dropped."""
    for name, subject in (("boat", "a boat"), ("grenades", "grenades")):
        if may_use(getattr(maze, name)):
            raise InputError(f"the maze has {subject}, which a model that reads maps is not shown")
    return maze.replace(**dict.fromkeys(OPTIONAL_FIELDS))


def on_board(size: jax.Array, canvas: tuple[int, int]) -> jax.Array:
    """Marks the cells of a canvas that a board of this size covers."""
    return (jnp.arange(canvas[0])[:, None] < size[0]) & (jnp.arange(canvas[1]) < size[1])


def cell_grid(canvas: tuple[int, ...]) -> np.ndarray:
    """Returns each cell's own (row, column), as [H, W, 2]."""
    return np.moveaxis(np.indices(canvas, np.int32), 0, -1)


def best_cell(score_HW: jax.Array) -> jax.Array:
    """Returns the (row, column) with the highest score."""
    # Row by row: XLA vectorises a maximum on a CPU, but not an argmax.
    row = jnp.argmax(score_HW.max(1))
    return jnp.stack([row, jnp.argmax(score_HW[row])])


def only(cell: jax.Array, canvas: tuple[int, ...]) -> jax.Array:
    """Returns a mask of one cell."""
    return (jnp.arange(canvas[0])[:, None] == cell[0]) & (jnp.arange(canvas[1]) == cell[1])


def neighbours(grid_HW: jax.Array, outside: int | bool) -> jax.Array:
    """Returns what lies beyond each side of each cell, as [H, W, 4]."""
    padded = jnp.pad(grid_HW, 1, constant_values=outside)
    return jnp.stack([padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]], -1)
