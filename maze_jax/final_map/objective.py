"""Training on final maps: batches from a world or from a table of records, and their loss."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax import trees
from maze_jax.aliases import Json
from maze_jax.config.final_map import FinalMapData
from maze_jax.env.splits import Split
from maze_jax.final_map.base import FinalMapModel
from maze_jax.final_map.walks import pad_walks
from maze_jax.grid_worlds import GridWorld, Walk, check_world, draw_walk
from maze_jax.nn.spec import ModuleSpec
from maze_jax.training.objective import BatchInputs, Loss, Objective, Weights


@dataclasses.dataclass(frozen=True, eq=False)
class FinalMapObjective(Objective[Walk]):
    """The loss. All walks of a batch have one length, so that the frame model spends nothing on padding."""

    spec: ModuleSpec[FinalMapModel]
    data: FinalMapData
    origin: Json

    metric_names = ("accuracy",)

    def provenance(self) -> Json:
        return self.origin

    def loss(self, weights: Weights, batch: Walk, row_keys: jax.Array) -> Loss:
        model = self.spec.bind(weights.trainable)
        scores = jax.vmap(lambda walk: model.score(walk.replace(length=batch.length[0])))(batch)
        accuracy = scores.correct.sum(), jnp.int32(len(row_keys))
        return Loss(scores.nll.sum(), scores.cells.sum(), {"accuracy": accuracy})

    def _length_logits(self, lengths: np.ndarray) -> np.ndarray:
        """Short walks are drawn more often: they cost less, and say more clearly which action did what."""
        return -self.data.length_decay * np.log(lengths)


@dataclasses.dataclass(frozen=True, eq=False)
class GeneratedObjective(FinalMapObjective):
    """Walks that are made inside the step. Each step takes one of the worlds, which share their vocabulary."""

    worlds: Sequence[GridWorld]
    horizons: Sequence[int]

    def draw(self, inputs: BatchInputs) -> Walk:
        world_key, length_key = jax.random.split(inputs.step_key)
        rows, columns = np.max([check_world(world) for world in self.worlds], 0)

        def walks_of(world: GridWorld, horizon: int) -> Walk:
            lengths = np.arange(min(self.data.min_horizon, horizon), horizon + 1)
            length = lengths[0] + jax.random.categorical(length_key, self._length_logits(lengths))

            def row(key: jax.Array) -> Walk:
                return draw_walk(world, key, horizon, Split.TRAIN, length=length, frames=self.data.every_frame)

            return pad_walks(jax.vmap(row)(inputs.row_keys), rows, columns, max(self.horizons))

        branches = [functools.partial(walks_of, *pair) for pair in zip(self.worlds, self.horizons, strict=True)]
        return jax.lax.switch(jax.random.randint(world_key, (), 0, len(branches)), branches)


@dataclasses.dataclass(frozen=True, eq=False)
class TableObjective(FinalMapObjective):
    """Walks that were read from files. They stay on the device, and are drawn with replacement."""

    table: Walk

    def constants(self) -> Walk:
        return trees.take(self.table, np.argsort(self.table.length, kind="stable"))

    def draw(self, inputs: BatchInputs) -> Walk:
        lengths, counts = np.unique(self.table.length, return_counts=True)
        group = jax.random.categorical(inputs.step_key, np.log(counts) + self._length_logits(lengths))
        ends = jnp.cumsum(counts)[group]
        begins = ends - jnp.asarray(counts)[group]
        rows = jax.vmap(lambda key: jax.random.randint(key, (), begins, ends))(inputs.row_keys)
        return trees.take(inputs.constants, rows)
