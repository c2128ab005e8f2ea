"""A user's model, written against release 2b5b189. It must never need a change."""

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.models import PointerModel


class Glance(PointerModel):
    def __init__(self, config, rngs):
        super().__init__(config, rngs)
        width = config.model.width
        self.characters = nnx.Embed(128, width, rngs=rngs)
        self.actions = nnx.Embed(4, width, rngs=rngs)
        self.cells = nnx.Conv(width, width, (3, 5), (2, 4), padding="VALID", rngs=rngs)
        self.out = nnx.Linear(width, 1, rngs=rngs)

    def cell_logits(self, example, key, edit):
        walk = jnp.sum(self.actions(example.actions) * example.active[:, None], 0)
        return self.out(jax.nn.relu(self.cells(self.characters(example.characters)) + walk))[..., 0]
