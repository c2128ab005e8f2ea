"""The convolutional part of `cellular`: from the map's characters to where each action leads from each cell.

Shapes: H by W cells, D width; M and J as in belief.py.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax.env.maze import on_board, only
from maze_jax.models.cellular.belief import Jumps
from maze_jax.models.tokens import Example
from maze_jax.nn.layers import LayerFactory
from maze_jax.text.map_text import ALPHABET

_ALPHABET = np.frombuffer(ALPHABET.encode(), np.uint8)
_PRINTABLE = np.arange(ord(" "), ord("~") + 1, dtype=np.uint8)  # Another simulator may draw with any of these.
_PATCH = [(line, column) for line in range(3) for column in range(5)]  # A cell's symbol, walls and corners.


class MapEncoding(NamedTuple):
    """All that the network makes of a map, before any action."""

    features_HWD: jax.Array
    board_HW: jax.Array
    first_belief_HW: jax.Array
    transition_logits_4MHW: jax.Array
    queries_4JHW: jax.Array | None
    keys_JHW: jax.Array | None

    def jumps(self, action: jax.Array) -> Jumps | None:
        if self.queries_4JHW is None or self.keys_JHW is None:
            return None
        return Jumps(self.queries_4JHW[action], self.keys_JHW)


class MapEncoder(nnx.Module):
    def __init__(self, factory: LayerFactory) -> None:
        model = factory.config.model
        self.jump_width, self.given_start = model.jump_width, model.given_start
        self.transitions = (2 * model.reach + 1) ** 2 + (model.jump_width > 0)
        self.is_foreign = factory.config.data.foreign
        hidden = model.mlp_factor * model.width
        self.embed = factory.linear(
            len(_PATCH) * len(self._alphabet), model.width, nnx.initializers.normal(len(_PATCH) ** -0.5)
        )
        self.gather = nnx.List([factory.linear(9 * model.width, model.width) for _ in range(model.layers)])
        self.up = nnx.List([factory.linear(model.width, 2 * hidden) for _ in range(model.layers)])
        self.down = nnx.List([factory.linear(hidden, model.width) for _ in range(model.layers)])
        self.head = factory.linear(model.width, 1 + 4 * self.transitions)
        if model.jump_width:
            self.queries = factory.linear(9 * model.width, 4 * model.jump_width)
            self.keys = factory.linear(model.width, model.jump_width)

    def __call__(self, example: Example) -> MapEncoding:
        height, width = example.canvas
        board = on_board(example.size, example.canvas)
        patches = jnp.stack([example.characters[r : r + 2 * height : 2, c : c + 4 * width : 4] for r, c in _PATCH], -1)
        x = embedded = self.embed((patches[..., None] == self._alphabet).reshape(height, width, -1)).astype(jnp.float32)
        for gather, up, down in zip(self.gather, self.up, self.down, strict=True):
            gate, value = jnp.split(up(normalise(x) + gather(_around(x, board))), 2, -1)
            x += down(jax.nn.relu(gate) * value)
        x = normalise(x)
        start_logits, transition_logits = self.propose(x)
        queries = keys = None
        if self.jump_width:
            # Straight from the characters: through the blocks, which cell matches which is never picked up.
            queries = _channels_first(self.queries(_around(embedded, board))).reshape(4, -1, height, width)
            keys = _channels_first(self.keys(normalise(embedded))) * self.jump_width**-0.5
        first_belief = jax.nn.softmax(start_logits, (0, 1), where=board)
        if self.given_start:
            first_belief = only(example.start, example.canvas).astype(jnp.float32)
        return MapEncoding(x, board, first_belief, transition_logits, queries, keys)

    @property
    def _alphabet(self) -> np.ndarray:
        return _PRINTABLE if self.is_foreign else _ALPHABET

    def propose(self, features_HWD: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The logits of the first cell [H, W], and of each action's transitions [4, M, H, W]."""
        logits = _channels_first(self.head(features_HWD))
        return logits[0], logits[1:].reshape(4, -1, *logits.shape[1:])


def _around(x_HWD: jax.Array, board_HW: jax.Array) -> jax.Array:
    """Each cell's 3x3 neighbourhood. It is zero beyond the board, so that the canvas makes no difference."""
    height, width = board_HW.shape
    padded = jnp.pad(normalise(x_HWD) * board_HW[..., None], ((1, 1), (1, 1), (0, 0)))
    return jnp.concatenate([padded[r : r + height, c : c + width] for r in range(3) for c in range(3)], -1)


def _channels_first(x_HWD: jax.Array) -> jax.Array:
    return jnp.moveaxis(x_HWD.astype(jnp.float32), -1, 0)


def normalise(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)
