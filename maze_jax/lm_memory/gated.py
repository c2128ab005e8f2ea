"""The memory that the reference gives its language model. Shapes: C canvas cells, D width."""

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.env.cells import MOVES
from maze_jax.models.base import Frames, WorldModel
from maze_jax.models.paper.memory import Canvas
from maze_jax.models.tokens import Example
from maze_jax.nn.layers import NO_DROPOUT, LayerFactory, scan


class GatedMemory(WorldModel):
    """Each action is written through a gate; then come a GRU for each cell, and attention. It has no readout."""

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        factory = LayerFactory.for_transformer(config, rngs).for_the_map()
        width = config.model.width
        self.canvas = Canvas(factory, width)
        # The reference projects a frozen embedding of each action, which can give any four vectors.
        self.actions = factory.embed(len(MOVES), width)
        self.gate = factory.linear(2 * width, width)
        self.gru = nnx.GRUCell(width, width, rngs=rngs)

    def frames(self, example: Example) -> Frames:
        def update(frame_CD: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            write_CD = jnp.broadcast_to(self.actions(step[0]), frame_CD.shape)
            written_CD = jax.nn.sigmoid(self.gate(jnp.concatenate([frame_CD, write_CD], -1))) * write_CD
            mixed_CD = self.canvas.mix_cells(self.gru(frame_CD, written_CD)[0], NO_DROPOUT)
            frame_CD = jnp.where(step[1], mixed_CD, frame_CD)
            return frame_CD, frame_CD

        first_CD = self.canvas.embed(example.characters, NO_DROPOUT)
        later = scan(update, first_CD, (example.actions, example.active), remat=self.config.model.remat)[1]
        frames_FCD = jnp.concatenate([first_CD[None], later])
        return Frames(frames_FCD.reshape(len(frames_FCD), *self.canvas.shape, -1), self.canvas.board_cells())
