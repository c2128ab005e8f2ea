"""AlphaMaze's problems: a puzzle with the text of its prompt and of a model reply."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from maze_jax.alphamaze.puzzles import Puzzle, Route, draw_puzzle, solve, wrong_walks
from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.data.streams import NumberedStream
from maze_jax.env.splits import Split
from maze_jax.io.storage import json_lines
from maze_jax.scoring.overlap import Fingerprint, fingerprint
from maze_jax.trees import Array, join_rows, take

PROBLEMS_VERSION = 1  # Raise it with any change to the problem that a key gives.
LEVELS = ("easy", "medium", "hard", "longer")
_MAX_MOVES = (4, 8, 13)  # Of each level but the last.
_MAZEBENCH_SHARES = (0.5, 0.4, 0.1, 0.0)


class Problem(NamedTuple):
    """A puzzle, its solution and its text. `grid` and `reply` are maze tokens, padded on the right."""

    puzzle: Puzzle
    solution: Route
    grid: jax.Array
    reply: jax.Array


@dataclasses.dataclass(frozen=True)
class Problems(NumberedStream[Problem]):
    """The endless stream of problems on one size of board."""

    board: tuple[int, int]
    maze_tokens: MazeTokens
    reply: str = "direct"
    reset_chance: float = 1.0
    max_moves: int = 0

    @property
    def chunk(self) -> int:
        cells = self.board[0] * self.board[1]
        return min(1024, max(1, 2**20 // (cells if self.reply == "direct" else cells**2)))

    def pose(self, puzzle: Puzzle, key: jax.Array | None = None) -> Problem:
        """Solves a puzzle and writes its grid and reply. Without a key, a reply has no wrong walks."""
        solution = solve(puzzle, self.max_moves)
        if self.reply == "direct":
            return Problem(puzzle, solution, self.maze_tokens.grid(puzzle), self.maze_tokens.direct(solution))
        wrong = None
        if self.reply == "reset" and key is not None:
            chance_key, walk_key = jax.random.split(key)
            wrong = wrong_walks(walk_key, puzzle, solution)
            wrong = wrong.replace(length=wrong.length * jax.random.bernoulli(chance_key, self.reset_chance))
        return Problem(
            puzzle, solution, self.maze_tokens.grid(puzzle), self.maze_tokens.step_by_step(puzzle, solution, wrong)
        )

    def pose_all(self, puzzles: Puzzle) -> Problem:
        """Poses a stack of puzzles, and returns NumPy arrays."""
        return jax.device_get(_posed(self, puzzles))

    def draw(self, key: jax.Array, split: Split | jax.Array) -> Problem:
        puzzle_key, reply_key = jax.random.split(key)
        return self.pose(draw_puzzle(puzzle_key, self.board, split, self.max_moves), reply_key)

    def record(self, key: jax.Array, number: jax.Array, split: Split | jax.Array) -> Problem:
        return self.draw(key, split)

    def json_lines(self, batch: Problem) -> bytes:
        return json_lines(self.to_fields(batch))

    def to_fields(self, problems: Problem) -> list[dict[str, object]]:
        """Returns problems as records with the published columns."""
        records: list[dict[str, object]] = []
        for grid, ids, level in zip(
            problems.grid.tolist(), problems.reply.tolist(), level_of(problems.solution.length), strict=True
        ):
            prompt = strings.instruction(self.maze_tokens.spelling) + self.maze_tokens.text(grid)
            reply = self.maze_tokens.text(ids)
            thought, _, answer = reply.removeprefix(strings.THINK).rpartition(strings.THOUGHT)
            turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
            columns = {"Prompt": prompt, "Cot_Response": thought, "Response": answer, "conversations": turns}
            records.append(columns | {"Level": LEVELS[level]})
        return records


def level_of(moves: Array) -> np.ndarray:
    """Returns indices into `LEVELS`, for solutions of these lengths."""
    return np.asarray(np.searchsorted(_MAX_MOVES, moves))


def held_out_puzzles(board: tuple[int, int], count: int, seed: int, split: Split, *, mazebench: bool) -> Puzzle:
    """Returns the first puzzles of a numbered set.

    With `mazebench` they are the first of each level, in the published shares, and any prefix has those shares too.
    """
    missing = np.diff(np.round(np.cumsum([0, *_MAZEBENCH_SHARES]) * count)) if mazebench else np.array([count])
    parts = []
    progress = []  # How far each puzzle is through those of its level, as a share.
    wanted = np.maximum(missing, 1)
    for problems in Problems(board, MazeTokens(board)).batches(seed, split):
        levels = level_of(problems.solution.length)
        if not mazebench:
            levels = np.zeros_like(levels)  # All count as one level.
        of_level = levels[:, None] == np.arange(len(missing))
        kept = of_level & (np.cumsum(of_level, 0) <= missing)
        parts.append(take(problems.puzzle, kept.any(1)))
        progress.append(((wanted - missing + np.cumsum(of_level, 0) - 0.5) / wanted)[kept])
        missing = missing - kept.sum(0)
        if not missing.any():
            break
    return take(join_rows(parts), np.argsort(np.concatenate(progress), kind="stable"))


@functools.partial(jax.jit, static_argnums=0)
def _posed(stream: Problems, puzzles: Puzzle) -> Problem:
    return jax.vmap(stream.pose)(puzzles)


def puzzle_fingerprints(puzzles: Puzzle) -> Iterator[Fingerprint]:
    return map(fingerprint, puzzles.maze.sides, puzzles.maze.tiles, np.stack([puzzles.maze.start, puzzles.target], 1))
