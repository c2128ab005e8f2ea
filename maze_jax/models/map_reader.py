"""The convolutional part of `cellular`: from the map's characters to where each action leads from each cell.

Shapes: H by W cells, D width; M and J as in belief.py.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax.env.maze import on_board
from maze_jax.formats.maps import ALPHABET
from maze_jax.formats.tokens import Example
from maze_jax.models.belief import Jumps
from maze_jax.models.layers import Maker

_ALPHABET = np.frombuffer(ALPHABET.encode(), np.uint8)
_PATCH = [(line, column) for line in range(3) for column in range(5)]  # A cell's symbol, walls and corners.


class Reading(NamedTuple):
    """All that the network makes of a map, before any action."""

    features_HWD: jax.Array
    board_HW: jax.Array
    first_belief_HW: jax.Array
    way_logits_4MHW: jax.Array
    queries_4JHW: jax.Array
    keys_JHW: jax.Array

    def jumps(self, action: jax.Array) -> Jumps | None:
        return Jumps(self.queries_4JHW[action], self.keys_JHW) if len(self.keys_JHW) else None


class MapReader(nnx.Module):
    def __init__(self, make: Maker) -> None:
        model = make.config.model
        self.jump_width = model.jump_width
        self.ways = (2 * model.reach + 1) ** 2 + (model.jump_width > 0)
        hidden = model.mlp_factor * model.width
        self.embed = make.linear(
            len(_PATCH) * len(_ALPHABET), model.width, nnx.initializers.normal(len(_PATCH) ** -0.5)
        )
        self.gather = nnx.List([make.linear(9 * model.width, model.width) for _ in range(model.layers)])
        self.up = nnx.List([make.linear(model.width, 2 * hidden) for _ in range(model.layers)])
        self.down = nnx.List([make.linear(hidden, model.width) for _ in range(model.layers)])
        self.head = make.linear(model.width, 1 + 4 * self.ways + 5 * model.jump_width)

    def __call__(self, example: Example) -> Reading:
        height, width = example.canvas
        board = on_board(example.size, example.canvas)
        patches = jnp.stack(
            [example.characters[r : r + 2 * height : 2, c : c + 4 * width : 4] for r, c in _PATCH], -1
        )
        x = self.embed((patches[..., None] == _ALPHABET).reshape(height, width, -1)).astype(jnp.float32)
        for gather, up, down in zip(self.gather, self.up, self.down, strict=True):
            # Zero beyond the board, so that the canvas makes no difference.
            padded = jnp.pad(normalise(x) * board[..., None], ((1, 1), (1, 1), (0, 0)))
            around = jnp.concatenate(
                [padded[r : r + height, c : c + width] for r in range(3) for c in range(3)], -1
            )
            gate, value = jnp.split(up(normalise(x) + gather(around)), 2, -1)
            x += down(jax.nn.relu(gate) * value)
        x = normalise(x)
        outputs = jnp.moveaxis(self.head(x).astype(jnp.float32), -1, 0)
        first, ways, queries, keys = jnp.split(outputs, np.cumsum([1, 4 * self.ways, 4 * self.jump_width]))
        return Reading(
            features_HWD=x,
            board_HW=board,
            first_belief_HW=jax.nn.softmax(first[0], (0, 1), where=board),
            way_logits_4MHW=ways.reshape(4, self.ways, height, width),
            queries_4JHW=queries.reshape(4, self.jump_width, height, width) / max(self.jump_width, 1) ** 0.5,
            keys_JHW=keys,
        )


def normalise(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)
