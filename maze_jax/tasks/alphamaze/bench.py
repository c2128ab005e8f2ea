"""MazeBench: a policy answers a table of puzzles, on all devices, and the judge marks the answers."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.data.walks import take
from maze_jax.env.puzzles import Puzzle
from maze_jax.formats.alphamaze.pieces import NOTHING, Pieces
from maze_jax.formats.sentences import ACTION_WORDS
from maze_jax.models.language.sampler import Sampler
from maze_jax.scoring.judge import Verdict, judge_all, stack_routes, summarise_verdicts
from maze_jax.scoring.overlap import fingerprints
from maze_jax.tasks.alphamaze.policy import Policy
from maze_jax.training.parallel import RowMap
from maze_jax.training.progress import progress_bar
from maze_jax.training.task import Weights

_FEWEST_ROWS, _MOST_ROWS = 8, 512
_SCORES_AT_ONCE = 1 << 26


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
    layout: bytes

    def to_json(self) -> dict[str, Any]:
        return {
            "prediction": self.completion,
            "moves": [ACTION_WORDS[move] for move in self.moves],
            "verdict": Verdict(self.verdict).name.lower(),
            "fewest_moves": self.fewest_moves,
        }


class Bench:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._programs: dict[Sampler, RowMap] = {}

    def answer(self, weights: Weights, tables: Sequence[Puzzle]) -> list[Answer]:
        """Each table holds puzzles of one size."""
        with progress_bar(sum(len(table.target) for table in tables), "maze", delay=30) as bar:
            return [answer for table in tables for answer in self._answer_table(weights, table, bar)]

    def mistakes(
        self, tables: Sequence[Puzzle], answers: Sequence[Answer], sources: Sequence[object] = ()
    ) -> list[dict[str, Any]]:
        """The failures as records. Without `sources`, the mazes are generated ones."""
        wrong = []
        rows = ((table, row) for table in tables for row in range(len(table.target)))
        for number, ((table, row), answer) in enumerate(zip(rows, answers, strict=True)):
            if answer.verdict != Verdict.SOLVED:
                pieces = Pieces(table.maze.canvas, self._policy.config.data.spelling)
                source = str(sources[number]) if sources else f"generated maze {number + 1}"
                prompt = pieces.text(pieces.grid(take(table, row)).tolist())
                wrong.append({"source": source, "Prompt": prompt, **answer.to_json()})
        return wrong

    def _answer_table(self, weights: Weights, puzzles: Puzzle, bar: Any) -> list[Answer]:
        policy, board = self._policy, puzzles.maze.canvas
        stream = policy.problems(board)
        sampler = Sampler(policy.eval_width(stream), policy.vocabulary.stops, policy.config.data.temperature)
        problems = stream.pose_all(puzzles)
        prompts = np.asarray(policy.vocabulary.prompts(board, problems.grid))
        replies = np.asarray(policy.vocabulary.replies(board, problems.reply, policy.reply_width(stream)))
        # A batch runs until its longest completion ends, so like lengths go together.
        order = np.argsort(problems.solution.length, kind="stable").astype(np.int32)
        program = self._programs.setdefault(sampler, RowMap(functools.partial(self._complete, sampler)))
        rows = self._rows_per_device(prompts.shape[1] + sampler.length)
        results = program(weights, (prompts[order], replies[order], order), rows, bar.update)
        tokens, nll = take(results, np.argsort(order))

        completions = list(map(policy.vocabulary.completion, tokens.tolist()))
        moves = list(map(policy.moves, completions))
        columns = (
            *judge_all(puzzles, stack_routes(moves)),
            problems.solution.length,
            np.sum(tokens != NOTHING, 1),
            ~np.isin(tokens, sampler.stops).any(1),
            nll,
            np.sum(replies != NOTHING, 1),
        )
        layouts = [marks.layout for marks in fingerprints(problems.puzzle)]
        return list(map(Answer, completions, moves, *(np.asarray(column).tolist() for column in columns), layouts))

    def _complete(self, sampler: Sampler, weights: Weights, rows: tuple) -> tuple[jax.Array, jax.Array]:
        (prompts, replies, numbers), model = rows, self._policy.bind(weights)
        context = model.read(prompts)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(self._policy.config.data.seed), numbers)

        def nll(row: tuple) -> jax.Array:
            own_context, reply = jax.tree.map(lambda x: x[None], row)
            return -jnp.sum(model.log_probabilities(own_context, reply[None])[0], where=reply[None] != NOTHING)

        # Unlike sampling, this holds the attention scores of a whole reply at once.
        scores = model.architecture.heads * replies.shape[1] * (prompts.shape[1] + replies.shape[1])
        at_once = min(max(1, _SCORES_AT_ONCE // scores), len(replies))
        return sampler(model, context, keys)[:, 0], jax.lax.map(nll, (context, replies), batch_size=at_once)

    def _rows_per_device(self, tokens: int) -> int:
        cached_values = 1 << (21 if jax.default_backend() == "cpu" else 30)
        rows = cached_values // (tokens * self._policy.architecture.width * self._policy.architecture.layers)
        return min(max(rows, _FEWEST_ROWS), _MOST_ROWS)


def summarise(answers: Sequence[Answer]) -> dict[str, Any]:
    def column(name: str) -> np.ndarray:
        return np.array([getattr(answer, name) for answer in answers])

    moves = np.array([len(answer.moves) for answer in answers])
    return summarise_verdicts(column("verdict"), moves, column("fewest_moves")) | {
        "layouts": len({answer.layout for answer in answers}),
        "loss": float(column("nll").sum() / tokens) if (tokens := column("reply_tokens").sum()) else None,
        "completion_tokens": float(column("tokens").mean()),
        "cut_off": float(column("cut_off").mean()),
    }
