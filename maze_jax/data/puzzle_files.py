"""AlphaMaze records from files, as a table for each size of board."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from maze_jax.data.problems import stack_puzzles
from maze_jax.env.puzzles import Puzzle
from maze_jax.formats.alphamaze.records import parse_puzzle_record
from maze_jax.formats.reader import Objects, Place, parse_each


class PuzzleFiles(NamedTuple):
    """For each row of the tables in turn, its number in the files and its place."""

    tables: list[Puzzle]
    numbers: list[int]
    places: list[Place]


def load_puzzles(found: Objects, check_board: Callable[[tuple[int, int]], Any]) -> PuzzleFiles:
    """`check_board` may refuse a size of board, and is called once for each."""
    by_board: dict[tuple[int, int], list[tuple[int, Place, Puzzle]]] = defaultdict(list)

    def parse(fields: Mapping[str, Any]) -> Puzzle:
        puzzle = parse_puzzle_record(fields).puzzle
        if puzzle.maze.canvas not in by_board:
            check_board(puzzle.maze.canvas)
        return puzzle

    for number, (place, puzzle) in enumerate(parse_each(found, parse)):
        by_board[puzzle.maze.canvas].append((number, place, puzzle))
    rows = [row for group in by_board.values() for row in group]
    tables = [stack_puzzles([puzzle for _, _, puzzle in group]) for group in by_board.values()]
    return PuzzleFiles(tables, [row[0] for row in rows], [row[1] for row in rows])
