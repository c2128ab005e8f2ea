"""Models as users might write them."""

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.models import MoveTable, PointerModel, SentenceModel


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


class Layered(Small):
    """Flax's own layers, and options of every kind."""

    def __init__(self, config, rngs, *, rate: float, sizes: "tuple[int, ...]" = (4,), label="", norm=False, more=None):
        super().__init__(config, rngs)
        width, self.options = config.model.width, (rate, sizes, label, norm, more)
        self.attention = nnx.MultiHeadAttention(2, width, dropout_rate=rate, decode=False, rngs=rngs)
        self.norm = (nnx.BatchNorm if norm else nnx.LayerNorm)(width, rngs=rngs)
        self.rows = nnx.RNN(nnx.LSTMCell(width, sizes[0], rngs=rngs), rngs=rngs)

    def features(self, example):
        return self.rows(self.norm(self.attention(super().features(example))))


class Forwarding(Layered):
    def __init__(self, config, rngs, *, gaps: list[int] = (1, 2), **options):
        super().__init__(config, rngs, **options)


class Peeking(SentenceModel):
    def __init__(self, config, rngs):
        super().__init__(config, rngs)
        self.scale = nnx.Param(jnp.ones(()))

    def sentence_logits(self, example, earlier, key):
        return self.scale[...] * jax.nn.one_hot(jnp.roll(earlier, -1), self.sentence_count)


class Listening(SentenceModel):
    def __init__(self, config, rngs):
        super().__init__(config, rngs)
        self.after = nnx.Embed(self.sentence_count + 1, self.sentence_count, rngs=rngs)

    def sentence_logits(self, example, earlier, key):
        return self.after(earlier) * example.characters.mean() / 10


class AlwaysRight(Small):
    """Offers a table in which every action leads one cell to the right, up to the canvas's edge."""

    def move_table(self, example):
        rows, columns = example.canvas
        cells = jnp.arange(rows * columns)
        next_cell = jnp.where(cells % columns < columns - 1, cells + 1, cells)
        return MoveTable(example.start[0] * columns + example.start[1], jnp.tile(next_cell[:, None], (1, 4)))
