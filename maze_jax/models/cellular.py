"""Our own world model. It knows no rule of the game; docs/cellular.md lists its biases.

A convolutional network (`MapEncoder`) reads the map and says where each action leads from each cell. A scan then
carries a belief about the player's cell along the walk (`spread`). On text traces, `SentenceEncoder` also feeds
the earlier sentences into that scan.

Shapes: H by W cells, T actions, D width, M transitions, J width of a jump's query. A transition is an offset of up
to `reach` cells along each axis or, last, a jump to wherever on the board its query points.
"""

import dataclasses
import math
from typing import Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax import platforms
from maze_jax.config.fields import MAX_WIDTH, bounded
from maze_jax.config.models import ModelConfig
from maze_jax.config.world import WorldConfig
from maze_jax.env.maze import cell_grid, on_board, only
from maze_jax.errors import InputError
from maze_jax.models.answers import CLOSING_BRACKET, AnswerDecoder, ByteModel, Decoder, DecoderFor, score_bytes
from maze_jax.models.base import Edit, Frames, MoveTable, Score, unchanged
from maze_jax.models.tokens import PAD, SENTENCE_BYTES, VOCABULARY, Example, position_tokens
from maze_jax.nn.layers import Dropout, LayerFactory, scan
from maze_jax.nn.spec import compute_dtype
from maze_jax.text.map_text import ALPHABET, MAX_SIDE

_ALPHABET = np.frombuffer(ALPHABET.encode(), np.uint8)
_PRINTABLE = np.arange(ord(" "), ord("~") + 1, dtype=np.uint8)  # Another simulator may draw with any of these.
_PATCH = [(line, column) for line in range(3) for column in range(5)]  # A cell's symbol, walls and corners.
_MIN_PROBABILITY = 1e-20
_UNROLLED_ACTIONS = 8  # On an accelerator, each step of a loop costs kernels to count and to stack its residuals.
_JUMP_QUERIES_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class CellularConfig(ModelConfig):
    """The keys of the cellular model.

    Attributes:
        readout: `pointer` answers with the likeliest cell, and `bytes` writes the answer's text.
        reach: how many cells the belief can move along each axis in one action.
        jump_width: above 0, the belief can also jump anywhere.
        notes: on traces, keep notes on the cells.
        given_start: the belief starts on the player's cell, instead of being learned.
        head_weight: the weight of the pointer's loss beside that of the bytes.
        table_weight: above 0, training also tells the model every move of each maze, each with this weight.
        remat: recompute each step of the scan in the backward pass.
    """

    readout: Literal["auto", "pointer", "bytes"] = "auto"
    reach: int = bounded(3, 1, 16)
    jump_width: int = bounded(0, 0, MAX_WIDTH + 1)
    notes: bool = False
    given_start: bool = False
    head_weight: float = bounded(0.0, 0)
    table_weight: float = bounded(0.0, 0)
    remat: bool = False

    @property
    def transitions(self) -> int:
        offsets = (2 * self.reach + 1) ** 2
        return offsets + 1 if self.jump_width else offsets

    def readout_for(self, config: WorldConfig) -> str:
        if self.readout == "auto":
            return "bytes" if config.is_text else "pointer"
        return self.readout

    def width_step(self, config: WorldConfig) -> int:
        return 1 if config.readout == "pointer" else self.heads

    def check(self, config: WorldConfig) -> None:
        self.require_multiple(config, "width", self.width_step(config), f"heads ({self.heads})")
        if config.is_text and self.readout == "pointer":
            raise InputError("config.model.readout: a pointer cannot write sentences; use bytes")
        if config.is_text and self.head_weight:
            raise InputError("config.model.head_weight: the training-only head is for the position tasks")
        if self.table_weight and (config.is_text or config.data.foreign):
            raise InputError("config.model.table_weight is for the position tasks, under our own game's rules")

    def unused_keys(self, config: WorldConfig) -> dict[str, str]:
        unused = {"context_length": "the cellular model does not use it"}
        if config.readout == "pointer":
            for name in ("heads", "dropout", "head_weight"):
                unused[name] = "cellular uses it only with the bytes readout"
        if config.is_text:
            unused["head_weight"] = "the training-only head is for the position tasks"
            unused["table_weight"] = "it is for the position tasks"
        else:
            unused["notes"] = "cellular keeps notes only on traces"
        return unused


class Cellular(ByteModel):
    """Moves a belief over the cells. It points at a cell by default, and is a `ByteModel` for its other readout."""

    config_class = CellularConfig
    model_config: CellularConfig

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        model = self.model_config
        init = nnx.initializers.lecun_normal()
        factory = LayerFactory(rngs, compute_dtype(config), init, model.heads, model.mlp_factor)
        self.is_pointer = config.readout == "pointer"
        self.reader = MapEncoder(factory, model, is_foreign=config.data.foreign)
        if self.is_pointer:
            return
        self.tokens = factory.embed(VOCABULARY, model.width, model.width**-0.5)
        self.decoder = Decoder(factory, 1, SENTENCE_BYTES, model.width)
        if config.is_text:
            self.listener = SentenceEncoder(factory, model)
        else:
            self.rows = factory.embed(MAX_SIDE, model.width, 1.0)
            self.columns = factory.embed(MAX_SIDE, model.width, 1.0)

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        if example.is_trace:
            return super().score(example, key)
        return self._score_position(example, self.reader(example), key)

    @property
    def trains_on_table(self) -> bool:
        return bool(self.model_config.table_weight)

    def score_with_table(self, example: Example, key: jax.Array, next_cell: jax.Array) -> Score:
        """Scores a position as `score` does, and adds the loss of the maze's true moves, `next_cell` [H * W, 4]."""
        encoding = self.reader(example)
        score = self._score_position(example, encoding, key)
        table_loss = self.model_config.table_weight * encoding.table_nll(next_cell)
        return score._replace(extra_loss=score.extra_loss + table_loss)

    def _score_position(self, example: Example, encoding: "MapEncoding", key: jax.Array | None) -> Score:
        belief_HW = self.last_belief(example, encoding)
        target = example.last_cell[0] * example.canvas[1] + example.last_cell[1]
        pointer_nll = -jnp.log(belief_HW.ravel()[target] + _MIN_PROBABILITY)

        if not self.is_pointer:
            decoder_for = self._decoders_from(self._embed_belief(belief_HW))
            logits = self.teacher_force(decoder_for, example, Dropout(self.model_config.dropout, key))
            score = score_bytes(logits, self.targets(example))
            return score._replace(extra_loss=self.model_config.head_weight * pointer_nll)

        # Training reports the accuracy of the soft belief, which is at hand. Real answers follow the move table.
        answer = belief_HW.argmax() if key is not None else _last_cell(encoding.move_table(), example)
        correct = (answer == target) & jnp.all(example.position == example.last_cell)
        return Score(pointer_nll[None], jnp.ones(1), correct[None])

    def last_belief(self, example: Example, encoding: "MapEncoding") -> jax.Array:
        """Returns the belief after the last action. It sums to less than 1, by what the moves sent off the board."""
        transition_probs_4MHW = jax.nn.softmax(encoding.transition_logits_4MHW, 1)

        def update(belief_HW: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
            action, active = step
            # Indexing by the action would make the gradient a scatter.
            transition_probs_MHW = jax.lax.select_n(action.astype(jnp.int32), *transition_probs_4MHW)
            moved_HW = spread(belief_HW, transition_probs_MHW, encoding.jumps(action), encoding.board_HW)
            return jnp.where(active, moved_HW, belief_HW), None

        steps = (example.actions, example.active)
        unroll = _UNROLLED_ACTIONS if platforms.choices().saves_launches else 1
        belief_HW, _ = scan(update, encoding.first_belief_HW, steps, remat=self.model_config.remat, unroll=unroll)
        return belief_HW

    def decode(self, example: Example) -> jax.Array:
        if not self.is_pointer:
            return super().decode(example)
        cell = _last_cell(self.reader(example).move_table(), example)
        return position_tokens(jnp.stack(jnp.divmod(cell, example.canvas[1])), example.canvas)

    def decoders(self, example: Example, dropout: Dropout) -> DecoderFor:
        encoding = self.reader(example)
        if example.is_trace:
            return self._decoders_from(self.listener(example, encoding).states_TD)
        return self._decoders_from(self._embed_belief(self.last_belief(example, encoding)))

    def move_table(self, example: Example) -> MoveTable | None:
        # The bytes readout writes from the soft belief, so its answers need not follow any table.
        return self.reader(example).move_table() if self.is_pointer else None

    def frames(self, example: Example) -> Frames:
        """Channel 0 is the belief. The map's features follow and, on traces, the slots, which all cells share."""
        encoding = self.reader(example)
        cells = cell_grid(example.canvas)
        if not example.is_trace:
            return Frames(self._edited_frames(example, encoding, unchanged), cells)
        sentences = self.listener(example, encoding)
        beliefs_FHW = jnp.concatenate([encoding.first_belief_HW[None], sentences.beliefs_THW])
        slots_F11D = jnp.pad(sentences.slots_TD, ((1, 0), (0, 0)))[:, None, None]
        features_FHWD, slots_FHWD = jnp.broadcast_arrays(encoding.features_HWD, slots_F11D)
        return Frames(jnp.concatenate([beliefs_FHW[..., None], features_FHWD, slots_FHWD], -1), cells)

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array:
        if example.is_trace:
            return self.frames(example).values[example.length, ..., 0]
        belief_HW = self._edited_frames(example, self.reader(example), edit)[-1, ..., 0]
        if self.is_pointer:
            return belief_HW
        return self.cell_probabilities(self._decoders_from(self._embed_belief(belief_HW)), example)

    def relative_memory(self, rows: int, columns: int, actions: int) -> float:
        for_sentences = actions / 16 if self.config.is_text else 0
        return max(rows * columns / 256, for_sentences)

    def _edited_frames(self, example: Example, encoding: "MapEncoding", edit: Edit) -> jax.Array:
        """Returns all frames. Each move is proposed anew from its frame, so that an edit to any channel counts."""

        def update(frame_HWD: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
            index, action, active = step
            _, transition_logits_4MHW = self.reader.propose(frame_HWD[..., 1:])
            transition_probs_MHW = jax.nn.softmax(transition_logits_4MHW[action], 0)
            moved_HW = spread(frame_HWD[..., 0], transition_probs_MHW, encoding.jumps(action), encoding.board_HW)
            frame_HWD = jnp.where(active, edit(index, frame_HWD.at[..., 0].set(moved_HW)), frame_HWD)
            return frame_HWD, frame_HWD

        first_HWD = jnp.concatenate([encoding.first_belief_HW[..., None], encoding.features_HWD], -1)
        first_HWD = edit(jnp.int32(0), first_HWD)
        steps = (jnp.arange(len(example.actions)) + 1, example.actions, example.active)
        _, later_THWD = jax.lax.scan(update, first_HWD, steps)
        return jnp.concatenate([first_HWD[None], later_THWD])

    def _embed_belief(self, belief_HW: jax.Array) -> jax.Array:
        """Returns the state [1, D] from which a position is written: the expected embeddings of row and column."""
        height, width = belief_HW.shape
        row_D = belief_HW.sum(1) @ self.rows.first(height)
        column_D = belief_HW.sum(0) @ self.columns.first(width)
        return (row_D + column_D)[None]

    def _decoders_from(self, states_AD: jax.Array) -> DecoderFor:
        """Returns decoders that add an answer's state to the embedding of each of its bytes."""

        def decoder_for(index: jax.Array, dropout: Dropout) -> AnswerDecoder:
            decoder = self.decoder.start_answer(self.tokens, CLOSING_BRACKET, reads=[None])
            state_D = _rms_norm(states_AD[index].astype(jnp.float32)) * self.model_config.width**-0.5
            return dataclasses.replace(decoder, embed=lambda token, offset: decoder.embed(token, offset) + state_D)

        return decoder_for


def _last_cell(table: MoveTable, example: Example) -> jax.Array:
    """Returns the number of the cell to which the table leads after the example's actions."""

    def update(cell: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        action, active = step
        return jnp.where(active, table.next_cell[cell, action], cell), None

    cell, _ = jax.lax.scan(update, table.start, (example.actions, example.active))
    return cell


# Reading the map


class Jumps(NamedTuple):
    """For one action: where a jump from each cell wants to go, and what each cell offers."""

    queries_JHW: jax.Array
    keys_JHW: jax.Array

    def landing(self, query_J: jax.Array, board_HW: jax.Array) -> jax.Array:
        """Returns the probability that a jump with this query lands on each cell."""
        scores_HW = jnp.sum(query_J[:, None, None] * self.keys_JHW, 0)
        return jax.nn.softmax(scores_HW, (0, 1), where=board_HW)


class MapEncoding(NamedTuple):
    """All that the network makes of a map, before any action. Queries and keys are None in a model without jumps."""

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

    def move_table(self) -> MoveTable:
        """Rounds the first belief and every transition to its likeliest cell."""
        transition_probs_4MHW = jax.nn.softmax(self.transition_logits_4MHW, 1)

        def next_cells(action: jax.Array) -> jax.Array:
            return likeliest_cells(transition_probs_4MHW[action], self.jumps(action), self.board_HW)

        return MoveTable(self.first_belief_HW.argmax(), jax.vmap(next_cells, out_axes=1)(jnp.arange(4)))

    def table_nll(self, next_cell_C4: jax.Array) -> jax.Array:
        """Returns the negative log-likelihood of these moves, summed over the C cells and the four actions."""
        cells = self.board_HW.size
        probs_4MC = jax.nn.softmax(self.transition_logits_4MHW, 1).reshape(4, -1, cells)
        side = math.isqrt(probs_4MC.shape[1])
        places_C2 = cell_grid(self.board_HW.shape).reshape(cells, 2)
        offsets_4C2 = jnp.stack(jnp.divmod(next_cell_C4.T, self.board_HW.shape[1]), -1) - places_C2
        known_offsets = cell_grid((side, side)).reshape(-1, 1, 2) - side // 2
        is_true_offset = jnp.all(offsets_4C2[:, None] == known_offsets, -1)
        likelihood_4C = jnp.sum(probs_4MC[:, : side * side] * is_true_offset, 1)

        if self.queries_4JHW is not None and self.keys_JHW is not None:
            scores_4CC = jnp.einsum("ajhw,jyx->ahwyx", self.queries_4JHW, self.keys_JHW).reshape(4, cells, cells)
            landing_4CC = jax.nn.softmax(scores_4CC, -1, where=self.board_HW.ravel())
            likelihood_4C += probs_4MC[:, -1] * jnp.sum(landing_4CC * jax.nn.one_hot(next_cell_C4.T, cells), -1)
        return -jnp.sum(jnp.log(likelihood_4C + _MIN_PROBABILITY), where=self.board_HW.ravel())


class MapEncoder(nnx.Module):
    """A convolutional network from the map's characters to each action's transitions from each cell."""

    def __init__(self, factory: LayerFactory, model: CellularConfig, *, is_foreign: bool) -> None:
        self.jump_width = model.jump_width
        self.given_start = model.given_start
        self.is_foreign = is_foreign
        width = model.width
        hidden = model.mlp_factor * width
        embed_init = nnx.initializers.normal(len(_PATCH) ** -0.5)
        self.embed = factory.linear(len(_PATCH) * len(self._alphabet), width, embed_init)
        self.gather = nnx.List([factory.linear(9 * width, width) for _ in range(model.layers)])
        self.up = nnx.List([factory.linear(width, 2 * hidden) for _ in range(model.layers)])
        self.down = nnx.List([factory.linear(hidden, width) for _ in range(model.layers)])
        self.head = factory.linear(width, 1 + 4 * model.transitions)
        if model.jump_width:
            self.queries = factory.linear(9 * width, 4 * model.jump_width)
            self.keys = factory.linear(width, model.jump_width)

    def __call__(self, example: Example) -> MapEncoding:
        example.check_shapes()
        height, width = example.canvas
        board_HW = on_board(example.size, example.canvas)

        # Each cell is embedded from the characters that draw it. Cells lie 2 lines and 4 columns apart.
        patches = [example.characters[r : r + 2 * height : 2, c : c + 4 * width : 4] for r, c in _PATCH]
        one_hot = jnp.stack(patches, -1)[..., None] == self._alphabet
        embedded_HWD = self.embed(one_hot.reshape(height, width, -1)).astype(jnp.float32)

        # Each block is a 3x3 convolution and a gated MLP.
        x_HWD = embedded_HWD
        for gather, up, down in zip(self.gather, self.up, self.down, strict=True):
            mixed_HWD = _rms_norm(x_HWD) + gather(_neighbourhoods(x_HWD, board_HW))
            gate, value = jnp.split(up(mixed_HWD), 2, -1)
            x_HWD += down(jax.nn.relu(gate) * value)
        features_HWD = _rms_norm(x_HWD)
        start_logits_HW, transition_logits_4MHW = self.propose(features_HWD)

        queries_4JHW = keys_JHW = None
        if self.jump_width:
            # These skip the blocks. From the blocks' output, the model never learns which cell matches which.
            queries = self.queries(_neighbourhoods(embedded_HWD, board_HW))
            queries_4JHW = _channels_first(queries).reshape(4, -1, height, width)
            keys_JHW = _channels_first(self.keys(_rms_norm(embedded_HWD))) * self.jump_width**-0.5

        if self.given_start:
            first_belief_HW = only(example.start, example.canvas).astype(jnp.float32)
        else:
            first_belief_HW = jax.nn.softmax(start_logits_HW, (0, 1), where=board_HW)
        return MapEncoding(features_HWD, board_HW, first_belief_HW, transition_logits_4MHW, queries_4JHW, keys_JHW)

    def propose(self, features_HWD: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the logits of the first cell [H, W], and of each action's transitions [4, M, H, W]."""
        logits = _channels_first(self.head(features_HWD))
        return logits[0], logits[1:].reshape(4, -1, *logits.shape[1:])

    @property
    def _alphabet(self) -> np.ndarray:
        return _PRINTABLE if self.is_foreign else _ALPHABET


def _neighbourhoods(x_HWD: jax.Array, board_HW: jax.Array) -> jax.Array:
    """Returns each cell's normalised 3x3 neighbourhood. It is zero beyond the board, so padding changes nothing."""
    height, width = board_HW.shape
    padded = jnp.pad(_rms_norm(x_HWD) * board_HW[..., None], ((1, 1), (1, 1), (0, 0)))
    return jnp.concatenate([padded[r : r + height, c : c + width] for r in range(3) for c in range(3)], -1)


def _channels_first(x_HWD: jax.Array) -> jax.Array:
    return jnp.moveaxis(x_HWD.astype(jnp.float32), -1, 0)


def _rms_norm(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


# Moving the belief


def spread(
    belief_HW: jax.Array, transition_probs_MHW: jax.Array, jumps: Jumps | None, board_HW: jax.Array
) -> jax.Array:
    """Returns the next belief, in which each cell has sent its share along its transitions.

    Whatever leaves the board is lost.
    """
    chex.assert_shape([belief_HW, board_HW], transition_probs_MHW.shape[1:])
    side = math.isqrt(len(transition_probs_MHW))
    sent_MHW = transition_probs_MHW * belief_HW
    by_offset = sent_MHW[: side * side].reshape(side, side, *belief_HW.shape)
    # Shifting along one axis and then the other takes 2 * side shifts, instead of side * side.
    by_row_offset = _add_shifted(by_offset.swapaxes(0, 1), axis=-1)
    arrived_HW = _add_shifted(by_row_offset, axis=-2) * board_HW
    if jumps is None:
        return arrived_HW

    # All that jumps shares one mean query, which keeps the cost linear in the cells. From one cell it is exact.
    jumping = sent_MHW[-1].sum()
    query_J = jnp.sum(sent_MHW[-1] * jumps.queries_JHW, (1, 2)) / (jumping + 1e-9)
    return arrived_HW + jumping * jumps.landing(query_J, board_HW)


def _add_shifted(layers: jax.Array, axis: int) -> jax.Array:
    """Sums over the first axis, with layer k moved by k - reach along `axis`."""
    reach = len(layers) // 2
    total = jnp.zeros(layers.shape[1:], layers.dtype)
    for index, layer in enumerate(jnp.unstack(layers)):
        shift = index - reach
        if abs(shift) < layer.shape[axis]:
            padding = [(0, 0, 0)] * layer.ndim
            padding[axis] = (shift, -shift, 0)  # Negative padding crops.
            total += jax.lax.pad(layer, 0.0, padding)
    return total


def likeliest_cells(transition_probs_MHW: jax.Array, jumps: Jumps | None, board_HW: jax.Array) -> jax.Array:
    """Returns, for each cell, the number of the board's cell to which its likeliest transition leads: [H * W]."""
    height, width = board_HW.shape
    side = math.isqrt(len(transition_probs_MHW))
    offsets = cell_grid((side, side)).reshape(-1, 1, 1, 2) - side // 2
    rows, columns = np.moveaxis(cell_grid((height, width)) + offsets, -1, 0)
    on_canvas = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    targets = jnp.asarray(np.where(on_canvas, rows * width + columns, 0))

    # An offset that leaves the board is never chosen.
    offset_probs = jnp.where(on_canvas & board_HW.ravel()[targets], transition_probs_MHW[: side * side], -1)
    by_offset = jnp.take_along_axis(targets, offset_probs.argmax(0)[None], 0).ravel()
    if jumps is None:
        return by_offset

    def landing_cell(query_J: jax.Array) -> jax.Array:
        return jumps.landing(query_J, board_HW).argmax()

    queries = jumps.queries_JHW.reshape(-1, height * width).T
    by_jump = jax.lax.map(landing_cell, queries, batch_size=_JUMP_QUERIES_AT_ONCE)
    prefers_jump = transition_probs_MHW[-1] > offset_probs.max(0)
    return jnp.where(prefers_jump.ravel(), by_jump, by_offset)


# Reading the sentences of a trace


class SentenceEncoding(NamedTuple):
    """What the model holds at each action of a trace.

    Attributes:
        states_TD: the vector from which the action's sentence is written. It depends on earlier sentences only.
        beliefs_THW: the belief once that sentence has been read.
        slots_TD: the slots at the same moment, which remember such things as a key that was picked up.
    """

    states_TD: jax.Array
    beliefs_THW: jax.Array
    slots_TD: jax.Array


class SentenceEncoder(nnx.Module):
    """Carries the belief along a trace, steered by each sentence, and predicts a state for the next sentence."""

    def __init__(self, factory: LayerFactory, model: CellularConfig) -> None:
        self.keeps_notes = model.notes
        self.remat = model.remat
        width = model.width
        self.bytes = factory.embed(VOCABULARY, width, 1.0)
        self.places = factory.embed(SENTENCE_BYTES, width, 1.0)
        self.hear = factory.linear(width, width)
        self.steer = factory.linear(width, 4 * model.transitions, nnx.initializers.zeros)
        self.latch = factory.linear(width, width)
        self.actions = factory.embed(4, width, 1.0)
        # Its inputs: the cell's features once for each action, the note if any, the slots and the action.
        self.combine = factory.linear((7 if model.notes else 6) * width, 4 * width)
        self.conclude = factory.linear(4 * width, width)

    def __call__(self, example: Example, encoding: MapEncoding) -> SentenceEncoding:
        chex.assert_shape(example.answers, (len(example.actions), SENTENCE_BYTES))
        # A sentence is the sum of its bytes' embeddings, each multiplied by an embedding of its place.
        bytes_TND = self.bytes(example.answers) * self.places.first(SENTENCE_BYTES)
        bytes_TND *= (example.answers != PAD)[..., None]
        sentence_TD = jax.nn.gelu(self.hear(_rms_norm(bytes_TND.sum(1)))).astype(jnp.float32)

        # A sentence such as "blocked" changes the logits of its action's transitions.
        action_T4 = jax.nn.one_hot(example.actions, 4)
        steering_T4M = self.steer(sentence_TD).reshape(*action_T4.shape, -1)
        steering_TM = jnp.sum(steering_T4M * action_T4[..., None], 1)

        # A slot can only rise, so what was picked up stays however long the walk.
        slots_TD = jax.lax.cummax(jax.nn.sigmoid(self.latch(sentence_TD).astype(jnp.float32) - 2))
        earlier_slots_TD = jnp.pad(slots_TD[:-1], ((1, 0), (0, 0)))

        def update(carry: tuple, step: tuple) -> tuple[tuple, tuple]:
            belief_HW, notes_4HWD = carry
            action, action_4, sentence_D, steering_M = step

            # What the model sees before the move, from which it predicts the sentence.
            here_D = jnp.sum(belief_HW[..., None] * encoding.features_HWD, (0, 1))
            seen = [(action_4[:, None] * here_D).ravel()]
            if self.keeps_notes:
                address_4HW1 = (action_4[:, None, None] * belief_HW)[..., None]
                seen.append(jnp.sum(address_4HW1 * notes_4HWD, (0, 1, 2)))
                notes_4HWD += address_4HW1 * (sentence_D - notes_4HWD)

            transition_logits_MHW = encoding.transition_logits_4MHW[action] + steering_M[:, None, None]
            transition_probs_MHW = jax.nn.softmax(transition_logits_MHW, 0)
            belief_HW = spread(belief_HW, transition_probs_MHW, encoding.jumps(action), encoding.board_HW)
            belief_HW /= belief_HW.sum() + 1e-6
            return (belief_HW, notes_4HWD), (jnp.concatenate(seen), belief_HW)

        notes_4HWD = jnp.zeros((4, *encoding.features_HWD.shape)) if self.keeps_notes else None
        steps = (example.actions, action_T4, sentence_TD, steering_TM)
        _, (seen, beliefs_THW) = scan(update, (encoding.first_belief_HW, notes_4HWD), steps, remat=self.remat)
        hidden = self.combine(jnp.concatenate([seen, earlier_slots_TD, self.actions(example.actions)], -1))
        return SentenceEncoding(self.conclude(jax.nn.gelu(hidden)), beliefs_THW, slots_TD)
