"""What SFT and GRPO share: the model, the stream of problems and the score."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import logging

from maze_jax.config.alphamaze import MAZEBENCH_BOARD, AlphaMazeConfig
from maze_jax.data.epochs import batch_plan
from maze_jax.data.problems import PROBLEMS_VERSION, Problem, Problems, held_out_puzzles
from maze_jax.data.puzzle_files import load_puzzles
from maze_jax.env.puzzles import Puzzle
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.formats.alphamaze.pieces import NOTHING
from maze_jax.formats.reader import Objects
from maze_jax.tasks.alphamaze.bench import Bench, summarise
from maze_jax.tasks.alphamaze.origin import Origin, origin_of
from maze_jax.tasks.alphamaze.policy import Policy
from maze_jax.training.memory import check_batch_fits, check_weights_fit
from maze_jax.training.task import Draw, HeldOut, Loss, Task, Weights

_GROUP_RATIO = 2 / 3  # Of each length group's width to the one above.


class AlphaMazeTask(Task):
    """A batch is a tuple that begins with the prompts [B, P] and the replies [B, G, T]."""

    config: AlphaMazeConfig

    @functools.cached_property
    def policy(self) -> Policy:
        return Policy(self.config, self.assets())

    @functools.cached_property
    def bench(self) -> Bench:
        return Bench(self.policy)

    @functools.cached_property
    def stream(self) -> Problems:
        return self.policy.problems(self.config.board, self.config.data.max_moves)

    @functools.cached_property
    def _origin(self) -> Origin:
        return origin_of(self.config)

    def assets(self) -> Mapping[str, bytes]:
        return self.stored_assets or self._origin.files

    def unused_keys(self) -> dict[str, str]:
        has_them = {"model.added_tokens": "the model's vocabulary is the maze's own"}
        return super().unused_keys() | (has_them if self.policy.vocabulary.runs_on_device else {})

    def shapes(self) -> Mapping[str, Any]:
        return self.policy.blueprint.shapes

    def prepare(self) -> dict[str, Any]:
        self.policy.problems(self.config.board)
        check_weights_fit(self.config, self.shapes(), filter(self.policy.trains, self.shapes()))
        tokens = self.policy.vocabulary.prompt_width(self.config.board)
        check_batch_fits(
            self.config, 4 * tokens * max(self.lookahead, self.policy.architecture.width // self.config.microbatches)
        )
        too_long, size = self.policy.share_too_long(self.stream), self.config.data.size
        limit = f"longer than config.data.max_reply_tokens ({self.config.data.max_reply_tokens:,})"
        if too_long == 1:
            raise InputError(f"every {self.config.data.reply} reply is {limit}")
        if too_long > 0.05:
            logging.warning("About %.0f %% of the replies are %s, and cannot be learned.", 100 * too_long, limit)
        origin = {"data": "generated", "examples": size} if size else {"data": "stream"}
        return origin | {"data_digest": f"problems {PROBLEMS_VERSION}"}

    def init(self, key: jax.Array) -> Weights:
        return self.policy.hold(self._origin.weights(key))

    def feed(self, steps: range, rows: range) -> Any:
        """The numbers of the problems, where the set is fixed."""
        if not self.config.data.size:
            return ()
        plan = batch_plan([np.arange(self.config.data.size)], self.config.batch_size, self.config.seed, rows)
        return plan[steps.start : steps.stop].batch(len(steps))[0]["index"]

    def draw_problems(self, draw: Draw) -> Problem:
        if self.config.data.size:
            return jax.vmap(lambda number: self.stream.numbered(self.config.data.seed, Split.TRAIN, number))(draw.fed)
        return jax.vmap(lambda key: self.stream.draw(key, Split.TRAIN))(draw.row_keys)

    def losses(self, batch: Any) -> tuple[jax.Array, Sequence[Callable[[Weights, Any, jax.Array], Loss]]]:
        """The narrowest that holds every reply."""
        replies = batch[1]
        shares = _GROUP_RATIO ** np.arange(self.config.data.length_groups)
        widths = np.unique(np.ceil(replies.shape[-1] * shares).astype(int))

        def narrow(width: int, weights: Weights, batch: Any, row_keys: jax.Array) -> Loss:
            return self.loss(weights, (batch[0], batch[1][..., :width], *batch[2:]), row_keys)

        longest = jnp.sum(replies != NOTHING, -1).max()
        return jnp.sum(longest > widths), [functools.partial(narrow, int(width)) for width in widths]

    def held_out(self, split: HeldOut) -> Puzzle:
        board, data = self.config.board, self.config.data
        self.policy.problems(board)
        mazebench = data.mazebench and board == MAZEBENCH_BOARD
        return held_out_puzzles(board, data.eval_size, data.seed, Split.named(split), mazebench=mazebench)

    def mistakes(self, weights: Weights, split: HeldOut, most: int) -> list[dict[str, Any]]:
        tables = [self.held_out(split)]
        return self.bench.mistakes(tables, self.bench.answer(weights, tables))[:most]

    def predict(self, weights: Weights, found: Objects) -> list[dict[str, Any]]:
        tables, numbers, places = load_puzzles(found, self.policy.problems)
        rows = sorted(zip(numbers, places, self.bench.answer(weights, tables), strict=True))
        return [answer.to_json() | {"source": str(place)} for _, place, answer in rows]

    def evaluate(self, weights: Weights, split: HeldOut) -> dict[str, Any]:
        return summarise(self.bench.answer(weights, [self.held_out(split)]))
