"""MazeBench: a policy answers a table of puzzles, on all devices, and the judge scores the answers."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax import platforms
from maze_jax.alphamaze.judge import Verdict, judge_all, stack_routes
from maze_jax.alphamaze.policy import Board, Policy
from maze_jax.alphamaze.problems import Problems
from maze_jax.alphamaze.puzzles import Puzzle
from maze_jax.alphamaze.scores import BenchScores, PuzzleAnswer, PuzzleMistake, summarise_verdicts
from maze_jax.config.alphamaze import AlphaMazeOptions
from maze_jax.devices.batching import Group, map_batches
from maze_jax.devices.parallel import RowMap
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm.sampler import Sampler
from maze_jax.nn.attention import LONG_SEQUENCE
from maze_jax.nn.spec import in_precision
from maze_jax.scoring.overlap import layout_labels
from maze_jax.training.objective import Weights
from maze_jax.trees import take

_MIN_ROWS = 8
_MAX_ROWS = 512
_SCORES_AT_ONCE = 1 << 26
_LARGEST_CACHE = 1 << 30  # Keys and values, which must fit a small chip beside the weights.


class Answer(NamedTuple):
    """A completion and its scores. `nll` is that of the reference reply's `reply_tokens`, if it fits the limit."""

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
        verdict = Verdict(self.verdict).words.capitalize()
        return f"{verdict} after {len(self.moves)} moves" if self.moves else verdict


class _Posed(NamedTuple):
    """The puzzles of one board as tokens, with the reply that training would teach for each."""

    board: Board
    prompts: np.ndarray
    replies: np.ndarray
    fewest_moves: np.ndarray
    layouts: np.ndarray


class Bench:
    """Has a policy answer puzzles, and judges the answers. An option that is not given comes from `config.data`."""

    def __init__(self, policy: Policy, options: AlphaMazeOptions | None = None) -> None:
        options = options or AlphaMazeOptions()
        data = policy.config.data
        self.temperature = data.temperature if options.temperature is None else options.temperature
        self._seed = data.seed if options.seed is None else options.seed
        self._max_tokens = options.max_tokens
        self._policy = policy
        self._programs: dict[Sampler, RowMap] = {}

    def problems(self, board: Board) -> Problems:
        """Returns the problems on a board. It refuses a board on which prompt and completion would not fit."""
        return self._policy.problems(board, eval_tokens=self._max_tokens)

    def sampler(self, board: Board, temperature: float | None = None) -> Sampler:
        """Returns the way in which the model decodes on a board."""
        length = self._max_tokens or self._policy.eval_width(self.problems(board))
        return Sampler(length, self._policy.vocabulary.stops, temperature or self.temperature)

    def answer(
        self, weights: Weights, tables: Sequence[Puzzle], draw: int = 0, temperature: float | None = None
    ) -> list[Answer]:
        """Returns a judged answer to each puzzle, in order.

        Args:
            weights: the policy's weights.
            tables: each holds puzzles of one size.
            draw: above temperature 0, each value gives other samples.
            temperature: a positive temperature to use instead of the bench's.
        """
        posed = [self._pose(table) for table in tables]
        ends = np.cumsum([len(table.target) for table in tables])
        rows = np.split(np.arange(ends[-1]), ends[:-1])
        groups = (self._group(*each, draw, temperature) for each in zip(posed, rows, strict=True))
        weights = self._policy.model_weights(weights)
        tokens, nll = map_batches(weights, groups, int(ends[-1]), unit="maze", fill=PAD_ID)
        answers = []
        for table, problems, table_rows in zip(tables, posed, rows, strict=True):
            answers += self._judge(table, problems, tokens[table_rows], nll[table_rows])
        return answers

    def mistakes(
        self, tables: Sequence[Puzzle], answers: Sequence[Answer], sources: Sequence[object] = ()
    ) -> list[PuzzleMistake]:
        """Returns the failures as records. Without `sources`, the mazes are generated ones."""
        wrong = []
        rows = ((table, row) for table in tables for row in range(len(table.target)))
        for number, ((table, row), answer) in enumerate(zip(rows, answers, strict=True)):
            if answer.verdict != Verdict.SOLVED:
                source = str(sources[number]) if sources else f"generated maze {number + 1}"
                wrong.append(
                    PuzzleMistake.on(take(table, row), answer.report(source), self._policy.config.data.spelling)
                )
        return wrong

    def _pose(self, puzzles: Puzzle) -> _Posed:
        policy = self._policy
        board = puzzles.maze.canvas
        stream = self.problems(board)
        problems = stream.pose_all(puzzles)
        return _Posed(
            board=board,
            prompts=np.asarray(policy.vocabulary.prompts(board, problems.grid)),
            replies=np.asarray(policy.vocabulary.replies(board, problems.reply, policy.reply_width(stream))),
            fewest_moves=np.asarray(problems.solution.length),
            layouts=layout_labels(problems.puzzle.maze),
        )

    def _group(self, posed: _Posed, rows: np.ndarray, draw: int, temperature: float | None) -> Group:
        sampler = self.sampler(posed.board, temperature)
        complete = in_precision(self._policy.config)(functools.partial(self._complete, sampler))
        program = self._programs.setdefault(sampler, RowMap(complete))
        # A batch runs until its longest completion ends, so like lengths go together.
        order = np.argsort(posed.fewest_moves, kind="stable").astype(np.int32)
        inputs = posed.prompts[order], posed.replies[order], order + draw * len(order)
        return Group(rows[order], inputs, program, self._rows_per_device(posed.prompts.shape[1] + sampler.length))

    def _judge(self, puzzles: Puzzle, posed: _Posed, tokens: np.ndarray, nll: np.ndarray) -> list[Answer]:
        policy = self._policy
        completions = list(map(policy.vocabulary.completion, tokens.tolist()))
        moves = list(map(policy.moves, completions))
        columns = (
            *judge_all(puzzles, stack_routes(moves)),
            posed.fewest_moves,
            np.sum(tokens != PAD_ID, 1),
            ~np.isin(tokens, policy.vocabulary.stops).any(1),
            nll,
            np.sum(posed.replies != PAD_ID, 1),
            posed.layouts,
        )
        return list(map(Answer, completions, moves, *(np.asarray(column).tolist() for column in columns)))

    def _complete(self, sampler: Sampler, weights: Weights, rows: tuple) -> tuple[jax.Array, jax.Array]:
        prompts, replies, numbers = rows
        model = self._policy.bind(weights)
        context = model.prefill(prompts)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(self._seed), numbers)

        def nll(row: tuple) -> jax.Array:
            row_context, reply = jax.tree.map(lambda x: x[None], row)
            return -jnp.sum(model.log_probabilities(row_context, reply[None])[0], where=reply[None] != PAD_ID)

        # Unlike sampling, this holds the attention scores of a whole reply at once.
        scores = model.architecture.heads * replies.shape[1] * (prompts.shape[1] + replies.shape[1])
        # Long replies go one by one, so that cuDNN's attention is never under `vmap`.
        at_once = None if replies.shape[1] >= LONG_SEQUENCE else min(max(1, _SCORES_AT_ONCE // scores), len(replies))
        return sampler(model, context, keys)[:, 0], jax.lax.map(nll, (context, replies), batch_size=at_once)

    def _rows_per_device(self, tokens: int) -> int:
        """Returns how many rows a device decodes at once: few enough for a CPU's cache, or for a chip's memory."""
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
    reply_tokens = column("reply_tokens").sum()
    return summarise_verdicts(column("verdict"), moves, column("fewest_moves"), layouts_of(answers)).replace(
        loss=float(column("nll").sum() / reply_tokens) if reply_tokens else None,
        completion_tokens=float(column("tokens").mean()),
        cut_off=float(column("cut_off").mean()),
    )
