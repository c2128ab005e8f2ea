"""One puzzle as plain text, in any form that people paste."""

import numpy as np
from absl import logging

from maze_jax.alphamaze.puzzles import Puzzle
from maze_jax.alphamaze.text import maze_dataset
from maze_jax.alphamaze.text.parse import has_cells, make_puzzle, parse_puzzle
from maze_jax.alphamaze.text.records import PuzzleRecord
from maze_jax.env.cells import Side, Tile
from maze_jax.env.maze import Maze
from maze_jax.errors import InputError
from maze_jax.text.map_text import HAS_MAP
from maze_jax.text.maps import parse_map


def parse_bare_puzzle(text: str) -> PuzzleRecord:
    if maze_dataset.ADJACENCY in text:
        return maze_dataset.parse_adjacency(text)
    if has_cells(text):
        return PuzzleRecord(parse_puzzle(text))
    if HAS_MAP.search(text):
        return PuzzleRecord(as_puzzle(parse_map(text)))
    if maze_dataset.DRAWING.search(text):
        return maze_dataset.parse_drawing(text)
    raise InputError(
        "there is no maze: it should be a map (+---+), a grid of tokens (<|0-0|>), or one of maze-dataset (#####, "
        f"{maze_dataset.ADJACENCY})"
    )


def as_puzzle(maze: Maze) -> Puzzle:
    """Returns the puzzle of a map's walls, with `T` for the target, as `solve` prints one."""
    tiles = np.asarray(maze.tiles)
    sides = np.asarray(maze.sides)
    targets = np.argwhere(tiles == Tile.CHEST).tolist()
    if tiles.max() >= Tile.MOUTH or not targets:
        raise InputError("as a puzzle, a map needs a T for its target, and can have no river or pit")
    if np.count_nonzero(tiles) > 1 or np.any(sides == Side.EXIT):
        logging.warning("The puzzle is to get from S to T: the map's keys and exit play no part.")
    closed = np.sum((sides != Side.OPEN) << np.arange(4), -1)
    row, column = maze.start.tolist()
    target_row, target_column = targets[0]
    return make_puzzle(
        {(r, c): int(closed[r, c]) for r, c in np.ndindex(closed.shape)}, (row, column), (target_row, target_column)
    )
