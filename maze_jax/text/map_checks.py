"""Checks that a map can show the mazes that a program made. Shapes: N mazes on one canvas of H by W cells."""

import numpy as np

from maze_jax.aliases import Tree
from maze_jax.env.cells import MAX_PITS, Side, Tile
from maze_jax.env.maze import cell_grid
from maze_jax.errors import InputError
from maze_jax.text.map_parser import check_rivers, parse_maps
from maze_jax.text.map_text import align
from maze_jax.text.maps import characters_to_text
from maze_jax.trees import take


def check_mazes(mazes: Tree) -> None:
    """Refuses the first faulty one of a stack of NumPy mazes."""
    for row in range(len(mazes.tiles)):
        maze = take(mazes, row)
        if np.any(maze.size < 1) or np.any(maze.size > maze.canvas):
            raise InputError(f"a maze's size is {maze.size.tolist()}, but its tiles have shape {maze.canvas}")
        if np.any(maze.start < 0) or np.any(maze.start >= maze.size):
            raise InputError(f"a maze's start {maze.start.tolist()} is off its board")
        sides, tiles = (array[: maze.size[0], : maze.size[1]] for array in (maze.sides, maze.tiles))
        _check_sides(sides)
        _check_tiles(tiles, maze.start, maze.pits)
        check_rivers(sides, tiles)


def count_misread(mazes: Tree, characters_N: np.ndarray) -> int:
    """Returns how many of the mazes are not what their drawn maps are read as."""

    def is_misread(row: int) -> bool:
        rows, columns = mazes.size[row]
        text = characters_to_text(characters_N[row], mazes.size[row])
        try:
            return not np.array_equal(parse_maps([align(text)]).tiles[0], mazes.tiles[row, :rows, :columns])
        except InputError:
            return True

    # Only `S` hides a tile, and only pits are drawn otherwise than they are numbered.
    hidden = mazes.tiles[np.arange(len(mazes.tiles)), *mazes.start.T]
    return sum(map(is_misread, np.flatnonzero((hidden > 0) | np.any(mazes.tiles >= Tile.PIT + 3, (1, 2))).tolist()))


def _check_sides(sides_HW4: np.ndarray) -> None:
    up, down, left, right = np.moveaxis(sides_HW4, -1, 0)
    border = np.concatenate([up[0], down[-1], left[:, 0], right[:, -1]])
    inner = np.append(down[:-1], right[:, :-1])
    facing = np.append(up[1:], left[:, 1:])
    if np.any((border != Side.MONOLITH) & (border != Side.EXIT)) or np.sum(border == Side.EXIT) > 1:
        raise InputError("a maze's border must be Side.MONOLITH, with at most one Side.EXIT")
    if np.any((inner != Side.WALL) & (inner != Side.OPEN)) or np.any(inner != facing):
        raise InputError("between two cells, a maze must have Side.WALL or Side.OPEN, the same from both sides")


def _check_tiles(tiles_HW: np.ndarray, start: np.ndarray, pits: np.ndarray) -> None:
    if np.any((tiles_HW < 0) | (tiles_HW >= Tile.PIT + MAX_PITS)):
        raise InputError("a maze has a tile that is no Tile; for a mechanic of your own, see config.data.foreign")
    counts = np.bincount(tiles_HW.ravel(), minlength=Tile.PIT + MAX_PITS)
    for tile in (Tile.KEY, Tile.CHEST, Tile.EXIT_KEY):
        if counts[tile] > 1 or tiles_HW[*start] == tile:
            raise InputError(f"a maze may have one Tile.{tile.name}, and not on its start")
    count = counts[Tile.PIT :].sum()
    cells = cell_grid((len(tiles_HW), tiles_HW.shape[1]))[tiles_HW >= Tile.PIT].tolist()
    if np.any(counts[Tile.PIT :][:count] != 1) or count == 1 or sorted(np.roll(pits, -1, 0)[:count].tolist()) != cells:
        raise InputError("a maze's pits must be two or more, numbered from Tile.PIT, and each be led to in Maze.pits")
