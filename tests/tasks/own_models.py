"""Models as users might write them."""

import jax.numpy as jnp
from flax import nnx

from maze_jax.models import PointerModel


class Small(PointerModel):
    def __init__(self, config, rngs):
        super().__init__(config, rngs)
        self.cells = nnx.Embed(128, config.model.width, rngs=rngs)

    def cell_logits(self, example, key, edit):
        return self.features(example).sum(-1)

    def features(self, example):
        return self.cells(example.characters[1::2, 2::4])


class Dropping(Small):
    def __init__(self, config, rngs):
        super().__init__(config, rngs)
        self.dropout = nnx.Dropout(config.model.dropout, rngs=rngs)

    def features(self, example):
        return self.dropout(super().features(example))


class Honest(Small):
    def score(self, example, key=None):
        return super().score(example, key)


class Boastful(Small):
    def score(self, example, key=None):
        return super().score(example, key)._replace(correct=jnp.ones(1, bool))
