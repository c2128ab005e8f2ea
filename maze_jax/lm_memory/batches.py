"""Training batches: walks from the device, and questions about them as tokens.

A tokenizer runs on the host, and joins characters as no table can. The batches are therefore made ahead of the
training step, since JAX does not cache a program that calls back to the host.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import grain
import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.config.lm_memory import LmMemoryConfig
from maze_jax.data.epochs import all_steps
from maze_jax.env.arguments import in_32_bits
from maze_jax.env.cells import MOVES
from maze_jax.lm_memory.answering import Answerer
from maze_jax.lm_memory.prompts import Rows
from maze_jax.lm_memory.questions import KINDS, facts_of, numbered
from maze_jax.lm_memory.widths import Widths
from maze_jax.lm_memory.wordings import training_wordings
from maze_jax.training.objective import BatchInputs, Weights
from maze_jax.training.step import step_keys
from maze_jax.trees import Array, take
from maze_jax.world.data.walks import Walk, ends_outside
from maze_jax.world.objective import WorldObjective

_QUESTION_STREAM = 2**31  # Apart from the keys that a walk splits off.


class QuestionBatch(NamedTuple):
    walks: Walk
    bucket: Array
    rows: Rows
    kind: Tree
    direction: Tree


@dataclasses.dataclass(frozen=True, eq=False)
class QuestionBatches:
    """Makes this host's `rows` of each step's batch."""

    config: LmMemoryConfig
    answerer: Answerer
    walks: WorldObjective
    widths: Widths
    rows: range

    def dataset(self) -> grain.MapDataset:
        plan = self.walks.dataset(self.rows)
        if plan is None:
            plan = all_steps().map(lambda _: ())
        return plan.map_with_index(self._batch)

    @in_32_bits
    def _batch(self, step: int, planned: Tree) -> QuestionBatch:
        data = self.config.data
        walks, bucket, facts, draws_B2 = jax.device_get(self._draw(np.int32(step), planned))
        asked_kinds = np.array([KINDS.index(kind) for kind in data.questions], np.int32)
        kinds = asked_kinds[draws_B2[:, 0] % len(asked_kinds)]
        kinds[ends_outside(walks)] = KINDS.index("where")  # Beyond the exit, nothing is beside the player.
        numbers = draws_B2[:, 1]

        wordings = training_wordings(varied=data.varied_wordings)
        questions = [numbered(KINDS[kind], wordings, number) for kind, number in zip(kinds, numbers, strict=True)]
        prompts = self.answerer.prompts(walks, [question.text for question in questions])
        answers = [question.answer(take(facts, row), tagged=data.tagged) for row, question in enumerate(questions)]
        tokens = self.answerer.prompter.rows(prompts, answers, max(self.widths.prompts), self.widths.answer)
        return QuestionBatch(walks, bucket, tokens, kinds, numbers % len(MOVES))

    @functools.cached_property
    def _draw(self) -> Callable[[np.int32, Tree], Tree]:
        """Gives a step's walks, their bucket, the facts at their ends, and two random numbers for each."""
        rows = jnp.array(self.rows)

        def two_numbers(key: jax.Array) -> jax.Array:
            return jax.random.randint(jax.random.fold_in(key, _QUESTION_STREAM), (2,), 0, 2**30)

        def draw(seed: jax.Array, constants: Tree, step: jax.Array, planned: Tree) -> Tree:
            step_key, row_keys, _ = step_keys(seed, step, rows)
            walks, bucket = self.walks.draw(BatchInputs(step_key, rows, row_keys, planned, constants, Weights({}, {})))
            return walks, bucket, jax.vmap(facts_of)(walks), jax.vmap(two_numbers)(row_keys)

        return functools.partial(jax.jit(draw), np.uint32(self.config.seed), jax.device_put(self.walks.constants()))
