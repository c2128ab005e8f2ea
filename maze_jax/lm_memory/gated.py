"""The memory that the reference gives its language model. Shapes: F frames, C places of the canvas, D width."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.env.cells import MOVES
from maze_jax.models.base import Frames, WorldModel
from maze_jax.models.paper.canvas import Canvas, CanvasConfig
from maze_jax.models.tokens import Example
from maze_jax.nn.layers import NO_DROPOUT, scan
from maze_jax.nn.spec import compute_dtype


@dataclasses.dataclass(frozen=True)
class GatedConfig(CanvasConfig):
    def unused_keys(self, config: WorldConfig) -> dict[str, str]:
        unused = super().unused_keys(config)
        unused["layers"] = unused["context_length"] = "the gated memory does not use it"
        return unused


class GatedMemory(WorldModel):
    """Each action is written through a gate; then come a GRU for each cell, and attention. It has no readout."""

    config_class = GatedConfig
    model_config: GatedConfig

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        factory = self.model_config.layer_factory(rngs, compute_dtype(config))
        width = self.model_config.width
        self.canvas = Canvas(factory, self.model_config, width)
        # The reference projects a frozen embedding of each action, which can give any four vectors.
        self.actions = factory.embed(len(MOVES), width)
        self.gate = factory.linear(2 * width, width)
        self.gru = nnx.GRUCell(width, width, rngs=rngs)

    def frames(self, example: Example) -> Frames:
        example.check_shapes()

        def update(frame_CD: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            action, active = step
            write_CD = jnp.broadcast_to(self.actions(action), frame_CD.shape)
            gate_CD = jax.nn.sigmoid(self.gate(jnp.concatenate([frame_CD, write_CD], -1)))
            updated_CD, _ = self.gru(frame_CD, gate_CD * write_CD)
            frame_CD = jnp.where(active, self.canvas.mix_cells(updated_CD, NO_DROPOUT), frame_CD)
            return frame_CD, frame_CD

        first_CD = self.canvas.embed(example.characters, NO_DROPOUT)
        _, later = scan(update, first_CD, (example.actions, example.active), remat=self.model_config.remat)
        frames_FCD = jnp.concatenate([first_CD[None], later])
        return Frames(frames_FCD.reshape(len(frames_FCD), *self.canvas.shape, -1), self.canvas.board_cells())
