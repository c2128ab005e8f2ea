"""The shortest way to a world model of one's own."""

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.env.maze import best_cell, on_board
from maze_jax.errors import InputError
from maze_jax.models.base import Edit, Score, WorldModel, unchanged
from maze_jax.models.tokens import Example, position_tokens


class PointerModel(WorldModel):
    """A model for the position tasks that gives a logit for each cell. The loss and the answer follow from that."""

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        if config.is_text:
            raise InputError(f"config.model.name: {config.model.name} points at a cell, and cannot write sentences")
        super().__init__(config, rngs)

    def cell_logits(self, example: Example, key: jax.Array | None, edit: Edit) -> jax.Array:
        """An array of shape `example.canvas`, with a logit for each cell where the walk may end.

        Args:
            example: the map and the actions. Its answer is hidden.
            key: a random key, in training only.
            edit: to be applied to each frame. Without frames, ignore it.
        """
        raise NotImplementedError

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        logs_HW = self._log_probabilities(example, key, unchanged)
        correct = jnp.all(best_cell(logs_HW) == example.position)
        return Score(-logs_HW[*example.last_cell][None], jnp.ones(1), correct[None])

    def decode(self, example: Example) -> jax.Array:
        return position_tokens(best_cell(self._log_probabilities(example, None, unchanged)), example.canvas)

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array:
        return jnp.exp(self._log_probabilities(example, None, edit))

    def _log_probabilities(self, example: Example, key: jax.Array | None, edit: Edit) -> jax.Array:
        logits = self.cell_logits(example.without_answers(), key, edit).astype(jnp.float32)
        if logits.shape != example.canvas:
            raise InputError(f"{self.config.model.name}: cell_logits gave shape {logits.shape}, not {example.canvas}")
        return jax.nn.log_softmax(jnp.where(on_board(example.size, example.canvas), logits, -1e30), (0, 1))
