"""Our model: a convolutional network reads the map and says where each action leads from each cell, and a scan
carries a belief about the player's cell along. It knows no rule of the game; docs/cellular.md lists its biases.

Shapes: H by W cells; M as in belief.py.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.env.maze import cell_grid
from maze_jax.formats.map_text import MAX_SIDE
from maze_jax.formats.tokens import SENTENCE_BYTES, VOCABULARY, Example, position_tokens
from maze_jax.models.answers import CLOSING_BRACKET, ByteModel, Decoder, Writer, score_bytes
from maze_jax.models.base import Edit, Frames, Score, unchanged
from maze_jax.models.belief import likeliest, spread
from maze_jax.models.layers import NO_DROPOUT, Dropout, Maker, scan
from maze_jax.models.listener import Listener
from maze_jax.models.map_reader import MapReader, Reading, normalise

_NEVER = 1e-20


class Cellular(ByteModel):
    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        model, make = config.model, Maker(config, rngs, nnx.initializers.lecun_normal())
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
        if example.is_trace:
            return super().score(example, key)
        model, reading = self.config.model, self.reader(example)
        belief_HW = self.last_belief(example, reading)
        target = example.last_cell[0] * example.canvas[1] + example.last_cell[1]
        pointer_nll = -jnp.log(belief_HW.ravel()[target] + _NEVER)
        if self.config.readout == "bytes":
            logits = self.force(self._writers_from(self._name(belief_HW)), example, Dropout(model.dropout, key))
            return score_bytes(logits, self.targets(example))._replace(extra_loss=model.head_weight * pointer_nll)
        # Training shows the accuracy of the soft belief, which is at hand. Answers come from the automaton.
        answer = belief_HW.argmax() if key is not None else self._last_cell(example, reading)
        correct = (answer == target) & jnp.all(example.position == example.last_cell)
        return Score(pointer_nll[None], jnp.ones(1), correct[None])

    def decode(self, example: Example) -> jax.Array:
        if self.config.readout != "pointer":
            return super().decode(example)
        cell = self._last_cell(example, self.reader(example))
        return position_tokens(jnp.stack(jnp.divmod(cell, example.canvas[1])), example.canvas)

    def writers(self, example: Example, dropout: Dropout) -> Callable[[jax.Array, Dropout], Writer]:
        reading = self.reader(example)
        if example.is_trace:
            return self._writers_from(self.listener(example, reading).states_TD)
        return self._writers_from(self._name(self.last_belief(example, reading)))

    def frames(self, example: Example) -> Frames:
        """Channel 0 is the belief. The map's features follow and, on traces, the slots, which all cells share."""
        reading, cells = self.reader(example), cell_grid(example.canvas)
        if not example.is_trace:
            return Frames(self._edited_frames(example, reading, unchanged), cells)
        _, beliefs_THW, carried_TD = self.listener(example, reading)
        beliefs_FHW = jnp.concatenate([reading.first_belief_HW[None], beliefs_THW])
        slots_F11D = jnp.pad(carried_TD, ((1, 0), (0, 0)))[:, None, None]
        shared = jnp.broadcast_arrays(reading.features_HWD, slots_F11D)
        return Frames(jnp.concatenate([beliefs_FHW[..., None], *shared], -1), cells)

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array:
        if example.is_trace:
            return self.frames(example).values[example.length, ..., 0]
        belief_HW = self._edited_frames(example, self.reader(example), edit)[-1, ..., 0]
        if self.config.readout == "pointer":
            return belief_HW
        return self.chances(self._writers_from(self._name(belief_HW))(jnp.int32(0), NO_DROPOUT), example)

    def last_belief(self, example: Example, reading: Reading) -> jax.Array:
        """The belief after the last action. This scan is the frame update."""
        ways_4MHW = jax.nn.softmax(reading.way_logits_4MHW, 1)

        def update(belief_HW: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            action, active = step
            moved = spread(belief_HW, ways_4MHW[action], reading.jumps(action), reading.board_HW)
            return jnp.where(active, moved, belief_HW), None

        steps = example.actions, example.active
        return scan(update, reading.first_belief_HW, steps, remat=self.config.model.remat)[0]

    def automaton(self, reading: Reading) -> tuple[jax.Array, jax.Array]:
        """The model with its state rounded to one cell: the first cell, and the next [H * W, 4] for each action."""
        ways_4MHW = jax.nn.softmax(reading.way_logits_4MHW, 1)

        def next_cells(action: jax.Array) -> jax.Array:
            return likeliest(ways_4MHW[action], reading.jumps(action), reading.board_HW)

        return reading.first_belief_HW.argmax(), jax.vmap(next_cells, out_axes=1)(jnp.arange(4))

    def _edited_frames(self, example: Example, reading: Reading, edit: Edit) -> jax.Array:
        """As `last_belief`, but each move is proposed anew from the frame, so that an edit to any channel counts."""

        def update(frame_HWD: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
            index, action, active = step
            ways_MHW = jax.nn.softmax(self.reader.propose(frame_HWD[..., 1:])[1][action], 0)
            moved = spread(frame_HWD[..., 0], ways_MHW, reading.jumps(action), reading.board_HW)
            frame_HWD = jnp.where(active, edit(index, frame_HWD.at[..., 0].set(moved)), frame_HWD)
            return frame_HWD, frame_HWD

        first = edit(jnp.int32(0), jnp.concatenate([reading.first_belief_HW[..., None], reading.features_HWD], -1))
        steps = jnp.arange(len(example.actions)) + 1, example.actions, example.active
        return jnp.concatenate([first[None], jax.lax.scan(update, first, steps)[1]])

    def _name(self, belief_HW: jax.Array) -> jax.Array:
        """The state [1, D] from which a position is written."""
        height, width = belief_HW.shape
        return (belief_HW.sum(1) @ self.rows.first(height) + belief_HW.sum(0) @ self.columns.first(width))[None]

    def _writers_from(self, states: jax.Array) -> Callable[[jax.Array, Dropout], Writer]:
        def writer(index: jax.Array, dropout: Dropout) -> Writer:
            plain = self.decoder.writer(self.tokens, CLOSING_BRACKET, [None])
            state = normalise(states[index].astype(jnp.float32)) * self.config.model.width**-0.5
            return dataclasses.replace(plain, embed=lambda token, offset: plain.embed(token, offset) + state)

        return writer

    def _last_cell(self, example: Example, reading: Reading) -> jax.Array:
        first, table = self.automaton(reading)

        def update(cell: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            action, active = step
            return jnp.where(active, table[cell, action], cell), None

        return jax.lax.scan(update, first, (example.actions, example.active))[0]
