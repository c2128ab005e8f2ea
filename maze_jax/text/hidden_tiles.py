"""Where `S` leaves a map in doubt: a river that runs into it may end there, or flow on to a source beside it."""

import numpy as np

from maze_jax.env.cells import MOVES, Side, Tile, is_arrow
from maze_jax.env.maze import Maze


def onward_arrows(maze: Maze) -> list[int]:
    """Returns the arrows that could lie under `S` instead of a mouth, in one NumPy maze."""
    tiles = np.asarray(maze.tiles)
    start = tuple(maze.start.tolist())
    if tiles[start] != Tile.MOUTH:
        return []

    def beyond(cell: tuple, way: int) -> tuple:
        return tuple((cell + MOVES[way]).tolist())

    def mouth_of(cell: tuple) -> tuple:
        while cell in flows:
            cell = flows[cell]
        return cell

    arrows = map(tuple, np.argwhere(is_arrow(tiles)).tolist())
    flows = {cell: beyond(cell, tiles[cell] - Tile.RIVER) for cell in arrows}
    sources = set(flows) - set(flows.values())
    onward = []
    for way in range(4):
        cell = beyond(start, way)
        # A river that comes back to the player would be a loop.
        if maze.sides[start][way] == Side.OPEN and cell in sources and mouth_of(cell) != start:
            onward.append(Tile.RIVER + way)
    return onward


def likeliest_tile(arrows: list[int]) -> int:
    """Returns the likeliest tile under `S`.

    The game keeps its rivers apart, so a source beside it continues the river.
    """
    return arrows[0] if len(arrows) == 1 else Tile.MOUTH


def with_hidden_tile(maze: Maze, tile: int) -> Maze:
    tiles = np.array(maze.tiles)
    tiles[*maze.start] = tile
    return maze.replace(tiles=tiles)
