"""A world model of one's own: a convolutional GRU with a state for each cell. docs/own-model.md walks through it."""

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.models import Edit, Example, Frames, PointerModel, unchanged


class ConvGru(PointerModel):
    def __init__(self, config: WorldConfig, rngs: nnx.Rngs, *, kernel: int = 3, dropout: float = 0.0) -> None:
        super().__init__(config, rngs)
        width = config.model.width
        self.characters = nnx.Embed(128, 8, embedding_init=nnx.initializers.normal(1.0), rngs=rngs)
        self.read = nnx.Conv(8, width, (3, 5), (2, 4), padding="VALID", rngs=rngs)  # One output for each cell.
        self.actions = nnx.Embed(4, width, embedding_init=nnx.initializers.normal(1.0), rngs=rngs)
        self.mix = nnx.Conv(width, 2 * width, (kernel, kernel), rngs=rngs)
        self.point = nnx.Linear(width, 1, rngs=rngs)
        self.dropout = nnx.Dropout(dropout, rngs=rngs)

    def cell_logits(self, example: Example, key: jax.Array | None, edit: Edit) -> jax.Array:
        return self.point(self.dropout(self.walk(example, edit)[-1]))[..., 0]

    def frames(self, example: Example) -> Frames:
        return Frames(self.walk(example, unchanged), jnp.stack(jnp.indices(example.canvas), -1))

    def walk(self, example: Example, edit: Edit) -> jax.Array:
        rows, columns = jnp.indices(example.canvas)
        on_board = ((rows < example.size[0]) & (columns < example.size[1]))[..., None]

        def update(state: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
            index, action, active = step
            gate, new = jnp.split(self.mix(jax.nn.relu(state * self.actions(action)) * on_board), 2, -1)
            state = jnp.where(active, edit(index, state + jax.nn.sigmoid(gate) * (jnp.tanh(new) - state)), state)
            return state, state

        first = edit(jnp.int32(0), self.read(self.characters(example.characters)))
        steps = jnp.arange(len(example.actions)) + 1, example.actions, example.active
        return jnp.concatenate([first[None], jax.lax.scan(update, first, steps)[1]])
