"""AlphaMaze records from files, as a table for each size of board."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from maze_jax.alphamaze.problems import puzzle_fingerprints
from maze_jax.alphamaze.puzzles import Puzzle
from maze_jax.alphamaze.text.records import parse_puzzle_record
from maze_jax.env.splits import split_by_walls
from maze_jax.io.reader import Fields, Objects, Place, parse_each
from maze_jax.scoring.overlap import Fingerprint, layout_labels
from maze_jax.trees import stack


class PuzzleFiles(NamedTuple):
    """The tables, and for each of their rows in turn, its number in the files and its place."""

    tables: list[Puzzle]
    numbers: list[int]
    places: list[Place]


def load_puzzles(found: Objects, check_board: Callable[[tuple[int, int]], object]) -> PuzzleFiles:
    """Reads records into a table for each size of board. `check_board` is called once for each, and may refuse it."""
    by_board: dict[tuple[int, int], list[tuple[int, Place, Puzzle]]] = defaultdict(list)

    def parse(fields: Fields) -> Puzzle:
        puzzle = parse_puzzle_record(fields).puzzle
        if puzzle.maze.canvas not in by_board:
            check_board(puzzle.maze.canvas)
        return puzzle

    for number, (place, puzzle) in enumerate(parse_each(found, parse)):
        by_board[puzzle.maze.canvas].append((number, place, puzzle))
    rows = [row for group in by_board.values() for row in group]
    tables = [stack([puzzle for _, _, puzzle in group]) for group in by_board.values()]
    return PuzzleFiles(tables, [row[0] for row in rows], [row[1] for row in rows])


def digest_of(tables: Iterable[Puzzle]) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for table in tables:
        for array in (table.maze.size, table.maze.sides, table.maze.start, table.target):
            digest.update(np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()


def table_fingerprints(tables: Iterable[Puzzle]) -> Iterator[Fingerprint]:
    return itertools.chain.from_iterable(map(puzzle_fingerprints, tables))


def table_layouts(tables: Iterable[Puzzle]) -> np.ndarray:
    """Returns a label for each maze, which is equal where the walls are."""
    return np.concatenate([layout_labels(table.maze) for table in tables])


def table_splits(tables: Iterable[Puzzle]) -> np.ndarray:
    """Returns the split of ours that each maze's walls belong to."""
    return np.concatenate([jax.jit(jax.vmap(split_by_walls))(table.maze.sides, table.maze.size) for table in tables])
