"""AlphaMaze's problems: a puzzle with the text of its prompt and of a model reply."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from maze_jax.data.walks import take
from maze_jax.env.puzzles import Puzzle, Route, draw_puzzle, solve, wrong_walks
from maze_jax.env.splits import Split
from maze_jax.formats.alphamaze import words
from maze_jax.formats.alphamaze.pieces import Pieces

PROBLEMS_VERSION = 1  # Raise it with any change to the problem that a key gives.
LEVELS = ("easy", "medium", "hard", "longer")
_MOST_MOVES = (4, 8, 13)  # Of each level but the last.
_MAZEBENCH_SHARES = (0.5, 0.4, 0.1, 0.0)


class Problem(NamedTuple):
    """`grid` and `reply` are pieces, padded on the right."""

    puzzle: Puzzle
    solution: Route
    grid: jax.Array
    reply: jax.Array


@dataclasses.dataclass(frozen=True)
class Problems:
    """The endless stream of problems on one size of board."""

    board: tuple[int, int]
    pieces: Pieces
    reply: str = "direct"
    reset_chance: float = 1.0
    most_moves: int = 0

    @property
    def chunk(self) -> int:
        """How many problems to make in one call."""
        cells = self.board[0] * self.board[1]
        return min(1024, max(1, 2**20 // (cells if self.reply == "direct" else cells**2)))

    def pose(self, puzzle: Puzzle, key: jax.Array | None = None) -> Problem:
        """Without a key, a reply has no wrong walks."""
        solution = solve(puzzle, self.most_moves)
        if self.reply == "direct":
            return Problem(puzzle, solution, self.pieces.grid(puzzle), self.pieces.direct(solution))
        wrong = None
        if self.reply == "reset" and key is not None:
            chance_key, walk_key = jax.random.split(key)
            wrong = wrong_walks(walk_key, puzzle, solution)
            wrong = wrong.replace(length=wrong.length * jax.random.bernoulli(chance_key, self.reset_chance))
        return Problem(puzzle, solution, self.pieces.grid(puzzle), self.pieces.step_by_step(puzzle, solution, wrong))

    def pose_all(self, puzzles: Puzzle) -> Problem:
        """A stack of puzzles, as NumPy arrays."""
        return jax.device_get(_posed(self, puzzles))

    def draw(self, key: jax.Array, split: Split | jax.Array) -> Problem:
        puzzle_key, reply_key = jax.random.split(key)
        return self.pose(draw_puzzle(puzzle_key, self.board, split, self.most_moves), reply_key)

    def numbered(self, seed: jax.Array | int, split: Split | jax.Array, number: jax.Array) -> Problem:
        """The problem with this number in the set that a seed and a split define."""
        return self.draw(jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), split), number), split)

    def to_fields(self, problems: Problem) -> list[dict[str, Any]]:
        """Problems as records with the published columns."""
        records = []
        for grid, pieces, level in zip(
            problems.grid.tolist(), problems.reply.tolist(), level_of(problems.solution.length), strict=True
        ):
            prompt, reply = words.instruction(self.pieces.spelling) + self.pieces.text(grid), self.pieces.text(pieces)
            thought, _, answer = reply.removeprefix(words.THINK).rpartition(words.THOUGHT)
            turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
            columns = {"Prompt": prompt, "Cot_Response": thought, "Response": answer, "conversations": turns}
            records.append(columns | {"Level": LEVELS[level]})
        return records


def level_of(moves: Any) -> np.ndarray:
    """Indices into `LEVELS`, for solutions of these lengths."""
    return np.searchsorted(_MOST_MOVES, moves)


def held_out_puzzles(board: tuple[int, int], count: int, seed: int, split: Split, *, mazebench: bool) -> Puzzle:
    """The first puzzles of a numbered set. With `mazebench`, the first of each level, in the published shares."""
    stream = Problems(board, Pieces(board))
    missing = np.diff(np.round(np.cumsum([0, *_MAZEBENCH_SHARES]) * count)) if mazebench else np.array([count])
    parts = []
    for begin in itertools.count(0, stream.chunk):
        numbers = np.arange(begin, begin + stream.chunk, dtype=np.int32)
        problems = jax.device_get(_numbered(stream, np.uint32(seed), int(split), numbers))
        of_level = level_of(problems.solution.length)[:, None] * mazebench == np.arange(len(missing))
        kept = of_level & (np.cumsum(of_level, 0) <= missing)
        parts.append(take(problems.puzzle, kept.any(1)))
        missing = missing - kept.sum(0)
        if not missing.any():
            break
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def stack_puzzles(puzzles: Sequence[Puzzle]) -> Puzzle:
    """Puzzles of one size, as NumPy arrays."""
    return jax.tree.map(lambda *arrays: np.stack(arrays), *puzzles)


@functools.partial(jax.jit, static_argnums=0)
def _posed(stream: Problems, puzzles: Puzzle) -> Problem:
    return jax.vmap(stream.pose)(puzzles)


@functools.partial(jax.jit, static_argnums=0)
def _numbered(stream: Problems, seed: jax.Array, split: jax.Array, numbers: jax.Array) -> Problem:
    return jax.vmap(stream.numbered, (None, None, 0))(seed, split, numbers)
