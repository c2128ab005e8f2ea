"""The suite's sets of puzzles."""

import jax
import numpy as np

from maze_jax.alphamaze.problems import LEVELS, Problems, held_out_puzzles, level_of
from maze_jax.alphamaze.puzzles import Puzzle, solve
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.config.alphamaze import MAZEBENCH_BOARD
from maze_jax.env.splits import Split
from maze_jax.scoring.suite import RECORDS, SuiteSet, verified_sets
from maze_jax.trees import take

_VERSION = 2  # Version 1 had the same mazes, with too many hard ones at the start of the first set.
_PUZZLES = {"5x5-dfs": "in distribution", "5x5-dfs-longer": "longer walks", "7x7-dfs": "larger boards"}


def puzzle_sets() -> list[SuiteSet[Puzzle]]:
    return verified_sets("alphamaze", _make)


def _make(seed: int) -> list[SuiteSet[Puzzle]]:
    mazebench = held_out_puzzles(MAZEBENCH_BOARD, RECORDS, seed, Split.TEST, mazebench=True)
    larger = held_out_puzzles((7, 7), RECORDS, seed, Split.TEST, mazebench=False)
    # Long solutions are rare, so they are picked from many more puzzles.
    many = held_out_puzzles(MAZEBENCH_BOARD, 12 * RECORDS, seed, Split.TEST, mazebench=False)
    levels = level_of(jax.jit(jax.vmap(solve))(many).length)
    longer = take(many, np.flatnonzero(levels == LEVELS.index("longer"))[:RECORDS])
    sets = []
    for (name, group), puzzles in zip(_PUZZLES.items(), (mazebench, longer, larger), strict=True):
        stream = Problems(puzzles.maze.canvas, MazeTokens(puzzles.maze.canvas))
        sets.append(SuiteSet(name, group, puzzles, stream.json_lines(stream.pose_all(puzzles)), _VERSION))
    return sets
