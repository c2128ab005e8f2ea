import jax.numpy as jnp
from flax import nnx

from maze_jax.models import WorldModel
from maze_jax.models.tokens import PAD


class Parrot(WorldModel):
    """Repeats the last sentence that it is given, so it would always be right if it were given the answer."""

    def __init__(self, config, rngs):
        super().__init__(config, rngs)
        self.unused = nnx.Param(jnp.zeros(1))

    def decode(self, example):
        return example.answers[jnp.sum(example.answers[:, 0] != PAD) - 1]
