"""A model of one's own for text traces: a state for each cell, which hears each sentence and predicts the next."""

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.models import Example, SentenceModel


class SentenceGru(SentenceModel):
    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        width = config.model.width
        unit = nnx.initializers.normal(1.0)
        self.characters = nnx.Embed(128, 8, embedding_init=unit, rngs=rngs)
        self.read = nnx.Conv(8, width, (3, 5), (2, 4), padding="VALID", rngs=rngs)  # One output for each cell.
        self.sentences = nnx.Embed(self.sentence_count + 1, width, embedding_init=unit, rngs=rngs)
        self.mix = nnx.Conv(width, 2 * width, (3, 3), rngs=rngs)
        self.actions = nnx.Embed(4, width, embedding_init=unit, rngs=rngs)
        self.out = nnx.Linear(width, self.sentence_count, rngs=rngs)

    def sentence_logits(self, example: Example, earlier: jax.Array, key: jax.Array | None) -> jax.Array:
        rows, columns = jnp.indices(example.canvas)
        on_board = ((rows < example.size[0]) & (columns < example.size[1]))[..., None]

        def update(state: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            sentence, action = step
            gate, new = jnp.split(self.mix(jax.nn.relu(state * self.sentences(sentence)) * on_board), 2, -1)
            state += jax.nn.sigmoid(gate) * (jnp.tanh(new) - state)
            return state, self.out(jnp.max(jax.nn.relu(state + self.actions(action)) * on_board, (0, 1)))

        return jax.lax.scan(update, self.read(self.characters(example.characters)), (earlier, example.actions))[1]
