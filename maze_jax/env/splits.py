"""Train, validation and test, disjoint by layout.

A layout's bucket is a hash of its walls, rivers and pits, plus the place of its exit along the border, modulo
ten. A border has at least ten places, so every interior has an exit in every split. A generator can therefore
pick the exit to suit the split: it rejects nothing, and no split is empty.

Stored runs rely on this function: another hash would move their training layouts into the test split.
"""

import enum

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.arguments import check_maze, in_32_bits
from maze_jax.env.cells import Side, Tile
from maze_jax.env.maze import Maze, cell_grid, on_board
from maze_jax.errors import InputError


class Split(enum.IntEnum):
    """The three sets, which share no layout."""

    TRAIN = 0
    VALID = 1
    TEST = 2

    @classmethod
    def named(cls, name: str) -> "Split":
        """Returns the split of that name.

        Args:
            name: `train`, `valid` or `test`.
        """
        if isinstance(name, cls):
            return name
        if str(name).upper() not in cls.__members__:
            raise InputError(f"the split is {name!r}, but must be train, valid or test")
        return cls[name.upper()]


SPLIT_OF_BUCKET = np.array([Split.TRAIN] * 8 + [Split.VALID, Split.TEST], np.int32)


def check_split(split: Split | jax.Array) -> None:
    """Refuses anything but one `Split`. A traced value cannot be checked."""
    if not isinstance(split, jax.core.Tracer) and (np.ndim(split) or np.asarray(split).item() not in list(Split)):
        raise InputError(f"the split is {split!r}, but must be a Split, such as Split.TRAIN")


@in_32_bits
def split_of(maze: Maze) -> jax.Array:
    """Returns the `Split` of a maze's layout. The start, the objects and the canvas play no part.

    Args:
        maze: one maze.
    """
    check_maze(maze)
    return jnp.sum(jnp.where(maze.sides == Side.EXIT, split_by_exit(maze.sides, maze.tiles, maze.size), 0))


def split_by_exit(sides_HW4: jax.Array, tiles_HW: jax.Array, size: jax.Array) -> jax.Array:
    """Returns, for each side on the border, the split that the layout has with its exit there."""
    rows, columns = np.indices(tiles_HW.shape, np.int32)
    height, width = size
    # For each `Action`, the place of a cell's side along the border, counted clockwise from the top left corner.
    clockwise = [columns, 2 * width + height - 1 - columns, 2 * (width + height) - 1 - rows, width + rows]
    bucket = (interior_hash(sides_HW4, tiles_HW, size) % 10).astype(jnp.int32) + jnp.stack(clockwise, -1)
    return jnp.asarray(SPLIT_OF_BUCKET)[bucket % 10]


def split_by_walls(sides_HW4: jax.Array, size: jax.Array) -> jax.Array:
    """Returns the split of a maze that has nothing but walls, not even an exit. Its generator must reject."""
    return _split_of_interior(sides_HW4, jnp.zeros(sides_HW4.shape[:2], jnp.int8), size)


def split_by_interior(maze: Maze) -> jax.Array:
    """Returns the split of a maze by its walls, rivers and pits alone, whatever its exit."""
    return _split_of_interior(maze.sides, maze.tiles, maze.size)


def _split_of_interior(sides_HW4: jax.Array, tiles_HW: jax.Array, size: jax.Array) -> jax.Array:
    return jnp.asarray(SPLIT_OF_BUCKET)[interior_hash(sides_HW4, tiles_HW, size) % 10]


def interior_hash(sides_HW4: jax.Array, tiles_HW: jax.Array, size: jax.Array) -> jax.Array:
    """Returns a 32-bit hash of the board's size, inner walls, rivers and pits."""
    canvas = tiles_HW.shape[0], tiles_HW.shape[1]
    walls = jnp.sum((sides_HW4 == Side.WALL) << jnp.arange(4), -1)
    terrain = jnp.where(tiles_HW >= Tile.MOUTH, tiles_HW, 0).astype(jnp.int32)
    # A cell's number holds, from the highest bits down: its row, its column, its terrain and its four walls.
    place = cell_grid(canvas) @ np.array([1 << 20, 1 << 10], np.int32)
    cells = scramble((place + (terrain << 4) + walls + 1).astype(jnp.uint32))
    return scramble(jnp.sum(jnp.where(on_board(size, canvas), cells, 0), dtype=jnp.uint32))


def scramble(bits: jax.Array) -> jax.Array:
    """Mixes the bits of a uint32, by MurmurHash3's finaliser."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
