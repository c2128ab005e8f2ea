"""Our model: a convolutional network reads the map and says where each action leads from each cell, and a scan
carries a belief about the player's cell along. It knows no rule of the game; docs/cellular.md lists its biases.

Shapes: H by W cells, T actions, D width; M and J as in belief.py.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.env.maze import on_board
from maze_jax.formats.maps import ALPHABET, MAX_SIDE
from maze_jax.formats.tokens import PAD, SENTENCE_BYTES, VOCABULARY, Example, position_tokens
from maze_jax.models import belief
from maze_jax.models.answers import CLOSING_BRACKET, ByteModel, Decoder, Writer
from maze_jax.models.base import Score
from maze_jax.models.layers import Dropout, Maker

_ALPHABET = np.frombuffer(ALPHABET.encode(), np.uint8)
_FAN_IN = nnx.initializers.lecun_normal()
_NEVER = 1e-20


class Reading(NamedTuple):
    """All that the network makes of a map, before any action."""

    features_HWD: jax.Array
    board_HW: jax.Array
    first_belief_HW: jax.Array
    way_logits_4MHW: jax.Array
    ports_JHW: jax.Array


class MapReader(nnx.Module):
    def __init__(self, make: Maker) -> None:
        model = make.config.model
        self.ports, self.ways = model.ports, (2 * model.reach + 1) ** 2 + model.ports
        self.embed = make.linear(15 * len(_ALPHABET), model.width, nnx.initializers.normal(15**-0.5))
        self.gather = nnx.List([make.linear(9 * model.width, model.width) for _ in range(model.layers)])
        self.mix = nnx.List([make.linear(model.width, model.width) for _ in range(model.layers)])
        self.head = make.linear(model.width, 1 + model.ports + 4 * self.ways)

    def __call__(self, example: Example) -> Reading:
        height, width = example.canvas
        board = on_board(example.size, example.canvas)
        patches = jnp.stack(
            [
                example.characters[r : r + 2 * height : 2, c : c + 4 * width : 4]
                for r in range(3)
                for c in range(5)
            ],
            -1,
        )
        x = self.embed((patches[..., None] == _ALPHABET).reshape(height, width, -1)).astype(jnp.float32)
        for gather, mix in zip(self.gather, self.mix, strict=True):
            # Zero beyond the board, so that the canvas makes no difference.
            padded = jnp.pad(_normalise(x) * board[..., None], ((1, 1), (1, 1), (0, 0)))
            around = jnp.concatenate(
                [padded[r : r + height, c : c + width] for r in range(3) for c in range(3)], -1
            )
            x += mix(jax.nn.gelu(gather(around)))
        x = _normalise(x)
        logits = jnp.moveaxis(self.head(x).astype(jnp.float32), -1, 0)
        places = jax.nn.softmax(logits[: 1 + self.ports], (1, 2), where=board)
        return Reading(
            x, board, places[0], logits[1 + self.ports :].reshape(4, -1, height, width), places[1:]
        )


class Listener(nnx.Module):
    """On text traces: what earlier sentences add to the state, and what the state says of the next one."""

    def __init__(self, make: Maker, ways: int) -> None:
        model = make.config.model
        self.bytes = make.table(VOCABULARY, model.width, 1.0)
        self.places = make.table(SENTENCE_BYTES, model.width, 1.0)
        self.hear = make.linear(model.width, model.width)
        self.steer = make.linear(model.width, 4 * ways, nnx.initializers.zeros)
        self.latch = make.linear(model.width, model.width)
        self.actions = make.table(4, model.width, 1.0)
        self.combine = make.linear((6 + model.notes) * model.width, 4 * model.width)
        self.conclude = make.linear(4 * model.width, model.width)
        self.keeps_notes = model.notes

    def __call__(self, example: Example, reading: Reading, remat: bool) -> jax.Array:
        """For each action, a vector [T, D] from which its sentence is written. It uses earlier sentences only."""
        bound = (
            self.bytes(example.answers)
            * self.places.first(SENTENCE_BYTES)
            * (example.answers != PAD)[..., None]
        )
        heard_TD = jax.nn.gelu(self.hear(_normalise(bound.sum(1)))).astype(jnp.float32)
        chosen_T4 = jax.nn.one_hot(example.actions, 4)
        steering_TM = jnp.einsum("tam,ta->tm", self.steer(heard_TD).reshape(*chosen_T4.shape, -1), chosen_T4)
        # A slot can only rise, so what was picked up stays however long the walk.
        carried_TD = jax.lax.cummax(jax.nn.sigmoid(self.latch(heard_TD).astype(jnp.float32) - 2))
        carried_TD = jnp.pad(carried_TD[:-1], ((1, 0), (0, 0)))

        def update(carry: tuple, step: tuple) -> tuple[tuple, jax.Array]:
            (belief_HW, notes_4HWD), (action, heard_D, steering_M) = carry, step
            here_D = jnp.einsum("hw,hwd->d", belief_HW, reading.features_HWD)
            seen = [(jax.nn.one_hot(action, 4)[:, None] * here_D).ravel()]
            if self.keeps_notes:
                pen = (jax.nn.one_hot(action, 4)[:, None, None] * belief_HW)[..., None]
                seen.append(jnp.sum(pen * notes_4HWD, (0, 1, 2)))
                notes_4HWD += pen * (heard_D - notes_4HWD)
            ways = jax.nn.softmax(reading.way_logits_4MHW[action] + steering_M[:, None, None], 0)
            belief_HW = belief.spread(belief_HW, ways, reading.ports_JHW) * reading.board_HW
            return (belief_HW / (belief_HW.sum() + 1e-6), notes_4HWD), jnp.concatenate(seen)

        notes = jnp.zeros((4, *reading.features_HWD.shape)) if self.keeps_notes else None
        steps = example.actions, heard_TD, steering_TM
        seen = jax.lax.scan(_maybe_remat(update, remat), (reading.first_belief_HW, notes), steps)[1]
        hidden = self.combine(jnp.concatenate([seen, carried_TD, self.actions(example.actions)], -1))
        return self.conclude(jax.nn.gelu(hidden))


class Cellular(ByteModel):
    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        model, make = config.model, Maker(config, rngs, _FAN_IN)
        self.reader = MapReader(make)
        if config.readout == "pointer":
            return
        self.tokens = make.table(VOCABULARY, model.width, model.width**-0.5)
        self.decoder = Decoder(make, 1, SENTENCE_BYTES)
        if config.is_text:
            self.listener = Listener(make, self.reader.ways)
        else:
            self.rows = make.table(MAX_SIDE, model.width, 1.0)
            self.columns = make.table(MAX_SIDE, model.width, 1.0)

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        if self.config.readout != "pointer":
            return super().score(example, key)
        reading = self.reader(example)
        belief_HW = self.last_belief(example, reading)
        target = example.position[0] * example.canvas[1] + example.position[1]
        answer = belief_HW.argmax() if key is not None else self._last_cell(example, reading)
        return Score(
            -jnp.log(belief_HW.ravel()[target] + _NEVER)[None], jnp.ones(1), (answer == target)[None]
        )

    def decode(self, example: Example) -> jax.Array:
        if self.config.readout != "pointer":
            return super().decode(example)
        cell = self._last_cell(example, self.reader(example))
        return position_tokens(jnp.stack(jnp.divmod(cell, example.canvas[1])), example.canvas)

    def writers(self, example: Example, dropout: Dropout) -> Callable[[jax.Array, Dropout], Writer]:
        reading = self.reader(example)
        if example.is_trace:
            states = self.listener(example, reading, self.config.model.remat)
        else:
            belief_HW = self.last_belief(example, reading)
            height, width = example.canvas
            states = (
                belief_HW.sum(1) @ self.rows.first(height) + belief_HW.sum(0) @ self.columns.first(width)
            )[None]

        def writer(index: jax.Array, dropout: Dropout) -> Writer:
            plain = self.decoder.writer(self.tokens, CLOSING_BRACKET, [None])
            state = _normalise(states[index].astype(jnp.float32)) * self.config.model.width**-0.5
            return dataclasses.replace(plain, embed=lambda token, offset: plain.embed(token, offset) + state)

        return writer

    def last_belief(self, example: Example, reading: Reading) -> jax.Array:
        """The belief after the last action. This scan is the frame update."""
        ways_4MHW = jax.nn.softmax(reading.way_logits_4MHW, 1)

        def update(belief_HW: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            action, active = step
            moved = belief.spread(belief_HW, ways_4MHW[action], reading.ports_JHW) * reading.board_HW
            return jnp.where(active, moved, belief_HW), None

        update = _maybe_remat(update, self.config.model.remat)
        return jax.lax.scan(update, reading.first_belief_HW, (example.actions, example.active))[0]

    def automaton(self, reading: Reading) -> tuple[jax.Array, jax.Array]:
        """The model with its belief rounded to one cell: the first cell, and the next cell [H * W, 4] for each action."""
        ways_4MHW = jax.nn.softmax(reading.way_logits_4MHW, 1)
        table = jax.vmap(belief.likeliest, (0, None, None), 1)(ways_4MHW, reading.ports_JHW, reading.board_HW)
        return reading.first_belief_HW.argmax(), table

    def _last_cell(self, example: Example, reading: Reading) -> jax.Array:
        first, table = self.automaton(reading)

        def update(cell: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            return jnp.where(step[1], table[cell, step[0]], cell), None

        return jax.lax.scan(update, first, (example.actions, example.active))[0]


def _normalise(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def _maybe_remat(update: Callable, remat: bool) -> Callable:
    return jax.checkpoint(update, prevent_cse=False) if remat else update
