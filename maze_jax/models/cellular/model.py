"""Our model: a convolutional network reads the map and says where each action leads from each cell, and a scan
carries a belief about the player's cell along. It knows no rule of the game; docs/cellular.md lists its biases.

Shapes: H by W cells; M as in belief.py.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax import platforms
from maze_jax.config.world import WorldConfig
from maze_jax.env.maze import cell_grid
from maze_jax.models.answers import CLOSING_BRACKET, AnswerDecoder, ByteModel, Decoder, score_bytes
from maze_jax.models.base import Edit, Frames, Score, unchanged
from maze_jax.models.cellular.belief import likeliest, spread
from maze_jax.models.cellular.map_encoder import MapEncoder, MapEncoding, normalise
from maze_jax.models.cellular.sentence_encoder import SentenceEncoder
from maze_jax.models.tokens import SENTENCE_BYTES, VOCABULARY, Example, position_tokens
from maze_jax.nn.layers import NO_DROPOUT, Dropout, LayerFactory, scan
from maze_jax.text.map_text import MAX_SIDE

_NEVER = 1e-20
_UNROLLED = 8  # Actions. A loop's steps each take kernels to count, and to stack what the gradient needs.


class Cellular(ByteModel):
    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        model, factory = config.model, LayerFactory(config, rngs, nnx.initializers.lecun_normal())
        self.reader = MapEncoder(factory)
        if config.readout == "pointer":
            return
        self.tokens = factory.embed(VOCABULARY, model.width, model.width**-0.5)
        self.decoder = Decoder(factory, 1, SENTENCE_BYTES)
        if config.is_text:
            self.listener = SentenceEncoder(factory, self.reader.transitions)
        else:
            self.rows = factory.embed(MAX_SIDE, model.width, 1.0)
            self.columns = factory.embed(MAX_SIDE, model.width, 1.0)

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        if example.is_trace:
            return super().score(example, key)
        model, encoding = self.config.model, self.reader(example)
        belief_HW = self.last_belief(example, encoding)
        target = example.last_cell[0] * example.canvas[1] + example.last_cell[1]
        pointer_nll = -jnp.log(belief_HW.ravel()[target] + _NEVER)
        if self.config.readout == "bytes":
            logits = self.teacher_force(
                self._decoders_from(self._name(belief_HW)), example, Dropout(model.dropout, key)
            )
            return score_bytes(logits, self.targets(example))._replace(extra_loss=model.head_weight * pointer_nll)
        # Training shows the accuracy of the soft belief, which is at hand. Answers come from the automaton.
        answer = belief_HW.argmax() if key is not None else self._last_cell(example, encoding)
        correct = (answer == target) & jnp.all(example.position == example.last_cell)
        return Score(pointer_nll[None], jnp.ones(1), correct[None])

    def decode(self, example: Example) -> jax.Array:
        if self.config.readout != "pointer":
            return super().decode(example)
        cell = self._last_cell(example, self.reader(example))
        return position_tokens(jnp.stack(jnp.divmod(cell, example.canvas[1])), example.canvas)

    def decoders(self, example: Example, dropout: Dropout) -> Callable[[jax.Array, Dropout], AnswerDecoder]:
        encoding = self.reader(example)
        if example.is_trace:
            return self._decoders_from(self.listener(example, encoding).states_TD)
        return self._decoders_from(self._name(self.last_belief(example, encoding)))

    def frames(self, example: Example) -> Frames:
        """Channel 0 is the belief. The map's features follow and, on traces, the slots, which all cells share."""
        encoding, cells = self.reader(example), cell_grid(example.canvas)
        if not example.is_trace:
            return Frames(self._edited_frames(example, encoding, unchanged), cells)
        _, beliefs_THW, carried_TD = self.listener(example, encoding)
        beliefs_FHW = jnp.concatenate([encoding.first_belief_HW[None], beliefs_THW])
        slots_F11D = jnp.pad(carried_TD, ((1, 0), (0, 0)))[:, None, None]
        shared = jnp.broadcast_arrays(encoding.features_HWD, slots_F11D)
        return Frames(jnp.concatenate([beliefs_FHW[..., None], *shared], -1), cells)

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array:
        if example.is_trace:
            return self.frames(example).values[example.length, ..., 0]
        belief_HW = self._edited_frames(example, self.reader(example), edit)[-1, ..., 0]
        if self.config.readout == "pointer":
            return belief_HW
        return self.cell_probabilities(self._decoders_from(self._name(belief_HW))(jnp.int32(0), NO_DROPOUT), example)

    def relative_memory(self, rows: int, columns: int, actions: int) -> float:
        return max(rows * columns / 256, actions * self.config.is_text / 16)

    def last_belief(self, example: Example, encoding: MapEncoding) -> jax.Array:
        """The belief after the last action. This scan is the frame update."""
        transition_probs_4MHW = jax.nn.softmax(encoding.transition_logits_4MHW, 1)

        def update(belief_HW: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            action, active = step
            # To index would make the gradient a scatter.
            transition_probs_MHW = jax.lax.select_n(action.astype(jnp.int32), *transition_probs_4MHW)
            moved = spread(belief_HW, transition_probs_MHW, encoding.jumps(action), encoding.board_HW)
            return jnp.where(active, moved, belief_HW), None

        steps = example.actions, example.active
        unroll = _UNROLLED if platforms.choices().saves_launches else 1
        return scan(update, encoding.first_belief_HW, steps, remat=self.config.model.remat, unroll=unroll)[0]

    def automaton(self, encoding: MapEncoding) -> tuple[jax.Array, jax.Array]:
        """The model with its state rounded to one cell: the first cell, and the next [H * W, 4] for each action."""
        transition_probs_4MHW = jax.nn.softmax(encoding.transition_logits_4MHW, 1)

        def next_cells(action: jax.Array) -> jax.Array:
            return likeliest(transition_probs_4MHW[action], encoding.jumps(action), encoding.board_HW)

        return encoding.first_belief_HW.argmax(), jax.vmap(next_cells, out_axes=1)(jnp.arange(4))

    def _edited_frames(self, example: Example, encoding: MapEncoding, edit: Edit) -> jax.Array:
        """As `last_belief`, but each move is proposed anew from the frame, so that an edit to any channel counts."""

        def update(frame_HWD: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
            index, action, active = step
            transition_probs_MHW = jax.nn.softmax(self.reader.propose(frame_HWD[..., 1:])[1][action], 0)
            moved = spread(frame_HWD[..., 0], transition_probs_MHW, encoding.jumps(action), encoding.board_HW)
            frame_HWD = jnp.where(active, edit(index, frame_HWD.at[..., 0].set(moved)), frame_HWD)
            return frame_HWD, frame_HWD

        first = edit(jnp.int32(0), jnp.concatenate([encoding.first_belief_HW[..., None], encoding.features_HWD], -1))
        steps = jnp.arange(len(example.actions)) + 1, example.actions, example.active
        return jnp.concatenate([first[None], jax.lax.scan(update, first, steps)[1]])

    def _name(self, belief_HW: jax.Array) -> jax.Array:
        """The state [1, D] from which a position is written."""
        height, width = belief_HW.shape
        return (belief_HW.sum(1) @ self.rows.first(height) + belief_HW.sum(0) @ self.columns.first(width))[None]

    def _decoders_from(self, states: jax.Array) -> Callable[[jax.Array, Dropout], AnswerDecoder]:
        def decoder(index: jax.Array, dropout: Dropout) -> AnswerDecoder:
            plain = self.decoder.decoder(self.tokens, CLOSING_BRACKET, [None])
            state = normalise(states[index].astype(jnp.float32)) * self.config.model.width**-0.5
            return dataclasses.replace(plain, embed=lambda token, offset: plain.embed(token, offset) + state)

        return decoder

    def _last_cell(self, example: Example, encoding: MapEncoding) -> jax.Array:
        first, table = self.automaton(encoding)

        def update(cell: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            action, active = step
            return jnp.where(active, table[cell, action], cell), None

        return jax.lax.scan(update, first, (example.actions, example.active))[0]
