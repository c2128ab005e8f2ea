"""The `explorer` task."""

import functools

import jax.numpy as jnp

from maze_jax.agents.explorer.network import ANY_SENTENCE, DIRECTIONS, ExplorerNetwork, Memory, Note
from maze_jax.agents.explorer.player import MAX_SIDE, Explorer
from maze_jax.agents.explorer.training.objective import ExplorerObjective
from maze_jax.agents.hearing import Context
from maze_jax.agents.task import NetworkProbe, PlayerTask
from maze_jax.aliases import Tree
from maze_jax.config.players import ExplorerConfig
from maze_jax.errors import InputError
from maze_jax.training.objective import Weights


class ExplorerTask(PlayerTask):
    config: ExplorerConfig
    network_base = ExplorerNetwork

    def objective(self) -> ExplorerObjective:
        if self.pool.canvas[0] > MAX_SIDE:
            raise InputError(f"config.data.families: the explorer plays boards of at most {MAX_SIDE} cells a side")
        return ExplorerObjective(self.config, self.spec, self.pool, self.pool_provenance())

    def player(self, weights: Weights) -> Explorer:
        return Explorer(self.spec, weights.trainable, self.config.search)

    @functools.cached_property
    def code_probe(self) -> NetworkProbe | None:
        return NetworkProbe(self.config.model_name, self.spec, _probe) if self.config.has_own_model else None


def _probe(network: ExplorerNetwork, context: Context) -> Tree:
    """Writes a few notes on a 4x4 canvas, and asks about their cells."""
    numbers = jnp.arange(8)
    cells, values = network.write(Note(numbers, numbers, 3 * numbers, numbers[::-1]), 4)
    frame = jnp.zeros((16, network.channels)).at[cells].add(values, mode="drop")
    memory = Memory(frame, jnp.arange(16 * DIRECTIONS).reshape(16, DIRECTIONS) % 17)
    return network.predict(memory, context, numbers, numbers[:, None], jnp.full((8, 1), ANY_SENTENCE))
