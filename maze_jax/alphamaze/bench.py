"""MazeBench: a policy answers a table of puzzles, on all devices, and the judge marks the answers."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from maze_jax import platforms
from maze_jax.alphamaze.judge import Verdict, judge_all, stack_routes
from maze_jax.alphamaze.policy import Policy
from maze_jax.alphamaze.puzzles import Puzzle
from maze_jax.alphamaze.reports import BenchScores, PuzzleAnswer, PuzzleMistake, summarise_verdicts
from maze_jax.devices.parallel import RowMap
from maze_jax.devices.progress import progress_bar
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm.sampler import Sampler
from maze_jax.nn import fused
from maze_jax.nn.spec import in_precision
from maze_jax.scoring.overlap import layout_labels
from maze_jax.training.objective import Weights
from maze_jax.trees import take

_MIN_ROWS = 8
_MAX_ROWS = 512
_SCORES_AT_ONCE = 1 << 26
_LARGEST_CACHE = 1 << 30  # Keys and values, which must fit a small chip beside the weights.


class Answer(NamedTuple):
    """A completion and its marks. `nll` is that of the model reply's `reply_tokens`, if it fits the limit."""

    completion: str
    moves: list[int]
    verdict: int
    moves_made: int
    fewest_moves: int
    tokens: int
    cut_off: bool
    nll: float
    reply_tokens: int
    layout: int

    def report(self, source: str | None = None) -> PuzzleAnswer:
        return PuzzleAnswer.of(self.completion, self.moves, self.verdict, self.fewest_moves).replace(source=source)

    def describe(self) -> str:
        if self.verdict == Verdict.HIT_A_WALL:
            return f"Hit a wall at move {self.moves_made + 1}"
        return Verdict(self.verdict).words.capitalize() + f" after {len(self.moves)} moves" * bool(self.moves)


class Bench:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._programs: dict[Sampler, RowMap] = {}

    def answer(self, weights: Weights, tables: Sequence[Puzzle], draw: int = 0) -> list[Answer]:
        """Each table holds puzzles of one size. Above temperature 0, each `draw` samples anew."""
        weights = self._policy.own(weights)
        with progress_bar(sum(len(table.target) for table in tables), "maze", delay=30) as bar:
            return [answer for table in tables for answer in self._answer_table(weights, table, draw, bar)]

    def mistakes(
        self, tables: Sequence[Puzzle], answers: Sequence[Answer], sources: Sequence[object] = ()
    ) -> list[PuzzleMistake]:
        """The failures as records. Without `sources`, the mazes are generated ones."""
        wrong = []
        rows = ((table, row) for table in tables for row in range(len(table.target)))
        for number, ((table, row), answer) in enumerate(zip(rows, answers, strict=True)):
            if answer.verdict != Verdict.SOLVED:
                source = str(sources[number]) if sources else f"generated maze {number + 1}"
                wrong.append(
                    PuzzleMistake.on(take(table, row), answer.report(source), self._policy.config.data.spelling)
                )
        return wrong

    def _answer_table(self, weights: Weights, puzzles: Puzzle, draw: int, bar: tqdm) -> list[Answer]:
        policy = self._policy
        board = puzzles.maze.canvas
        stream = policy.problems(board)
        sampler = policy.eval_sampler(stream)
        problems = stream.pose_all(puzzles)
        prompts = np.asarray(policy.vocabulary.prompts(board, problems.grid))
        replies = np.asarray(policy.vocabulary.replies(board, problems.reply, policy.reply_width(stream)))
        # A batch runs until its longest completion ends, so like lengths go together.
        order = np.argsort(problems.solution.length, kind="stable").astype(np.int32)
        complete = in_precision(policy.config)(functools.partial(self._complete, sampler))
        program = self._programs.setdefault(sampler, RowMap(complete))
        rows = self._rows_per_device(prompts.shape[1] + sampler.length)
        results = program(weights, (prompts[order], replies[order], order + draw * len(order)), rows, bar.update)
        tokens, nll = take(results, np.argsort(order))

        completions = list(map(policy.vocabulary.completion, tokens.tolist()))
        moves = list(map(policy.moves, completions))
        columns = (
            *judge_all(puzzles, stack_routes(moves)),
            problems.solution.length,
            np.sum(tokens != PAD_ID, 1),
            ~np.isin(tokens, sampler.stops).any(1),
            nll,
            np.sum(replies != PAD_ID, 1),
            layout_labels(problems.puzzle.maze),
        )
        return list(map(Answer, completions, moves, *(np.asarray(column).tolist() for column in columns)))

    def _complete(self, sampler: Sampler, weights: Weights, rows: tuple) -> tuple[jax.Array, jax.Array]:
        prompts, replies, numbers = rows
        model = self._policy.bind(weights)
        context = model.prefill(prompts)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(self._policy.config.data.seed), numbers)

        def nll(row: tuple) -> jax.Array:
            own_context, reply = jax.tree.map(lambda x: x[None], row)
            return -jnp.sum(model.log_probabilities(own_context, reply[None])[0], where=reply[None] != PAD_ID)

        # Unlike sampling, this holds the attention scores of a whole reply at once.
        scores = model.architecture.heads * replies.shape[1] * (prompts.shape[1] + replies.shape[1])
        # Long replies go one by one, so that cuDNN's attention is never under `vmap`.
        at_once = None if replies.shape[1] >= fused.LONG else min(max(1, _SCORES_AT_ONCE // scores), len(replies))
        return sampler(model, context, keys)[:, 0], jax.lax.map(nll, (context, replies), batch_size=at_once)

    def _rows_per_device(self, tokens: int) -> int:
        cached_values = 1 << (21 if platforms.choices().fits_cache else 30)
        shape = self._policy.architecture
        rows = cached_values // (tokens * shape.width * shape.layers)
        fitting = _LARGEST_CACHE // (tokens * shape.layers * 2 * shape.kv_heads * shape.head_width)
        return min(max(rows, min(fitting, _MIN_ROWS), 1), _MAX_ROWS)


def layouts_of(answers: Sequence[Answer]) -> np.ndarray:
    return np.array([answer.layout for answer in answers], np.uint64)


def summarise_replies(answers: Sequence[Answer]) -> BenchScores:
    def column(name: str) -> np.ndarray:
        return np.array([getattr(answer, name) for answer in answers])

    moves = np.array([len(answer.moves) for answer in answers])
    return summarise_verdicts(column("verdict"), moves, column("fewest_moves"), layouts_of(answers)).replace(
        loss=float(column("nll").sum() / tokens) if (tokens := column("reply_tokens").sum()) else None,
        completion_tokens=float(column("tokens").mean()),
        cut_off=float(column("cut_off").mean()),
    )
