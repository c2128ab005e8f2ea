"""The paper's spatial-memory Transformer.

Shapes: L bytes of text, T actions, F = T + 1 frames, C places of the canvas, W frames of history, D width.
"""

import dataclasses
from collections.abc import Callable
from typing import Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax import platforms
from maze_jax.config.fields import MAX_LAYERS, MAX_WIDTH, bounded
from maze_jax.config.world import WorldConfig
from maze_jax.models.answers import CLOSING_BRACKET, AnswerDecoder, ByteModel, Decoder, DecoderFor
from maze_jax.models.base import Edit, Frames, unchanged
from maze_jax.models.paper.canvas import Canvas, CanvasConfig
from maze_jax.models.tokens import ACTION_TOKENS, POSITION_PROMPT, VOCABULARY, Example, Transcript, transcribe
from maze_jax.nn.attention import KVCache, causal
from maze_jax.nn.layers import NO_DROPOUT, Dropout, LayerFactory, Read, gate_logits, scan
from maze_jax.nn.spec import compute_dtype
from maze_jax.trees import Array

# Unrolled steps need not copy their activations into stacks. That repays the compiling only in a wide model.
_MIN_UNROLLED_WIDTH = 64
_UNROLLED_ACTIONS = 7


@dataclasses.dataclass(frozen=True)
class SpatialConfig(CanvasConfig):
    """The keys of the spatial-memory Transformer.

    Attributes:
        readout: `visual_only` writes the answer from the frame alone, and `full_text` also reads the text.
        frame_width: the width of a frame's vectors. 0 means `width`.
        temporal_layers: the layers in which each place attends to its last `history` frames.
        gate_init: where the gate starts through which `full_text` reads the frame.
        read_sharpness: the factor on the initial queries with which the readout attends to the frame.
        unroll: how many actions of the scan to unroll. 0 chooses by the width.
    """

    readout: Literal["auto", "visual_only", "full_text"] = "auto"
    frame_width: int = bounded(0, 0, MAX_WIDTH + 1)
    temporal_layers: int = bounded(2, 0, MAX_LAYERS + 1)
    history: int = bounded(8, 2)
    gate_init: float = bounded(0.05, 1e-9, 1)
    read_sharpness: float = bounded(1.0, 0, 1e3)
    unroll: int = bounded(0, 0)

    def readout_for(self, config: WorldConfig) -> str:
        return "visual_only" if self.readout == "auto" else self.readout

    def check(self, config: WorldConfig) -> None:
        super().check(config)
        for cause, factor in self.width_factors().items():
            self.require_multiple(config, "frame_width", factor, cause)

    def unused_keys(self, config: WorldConfig) -> dict[str, str]:
        unused = super().unused_keys(config)
        if self.readout != "full_text":
            unused["gate_init"] = "the visual_only readout has no gate"
        if not self.temporal_layers:
            unused["history"] = f"{config.model_key('temporal_layers')} is 0"
        if self.remat:
            unused["unroll"] = f"{config.model_key('remat')} is set"
        return unused


class _Encoding(NamedTuple):
    frames_FCD: jax.Array
    text: Transcript
    embedded_LD: jax.Array


class SpatialTransformer(ByteModel):
    """Each action rewrites a frame that began as the map. Every answer is written from the frame after its action."""

    config_class = SpatialConfig
    model_config: SpatialConfig
    reads_map_as_text = False

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        model = self.model_config
        factory = model.layer_factory(rngs, compute_dtype(config), reads_map=False)
        map_factory = model.layer_factory(rngs, compute_dtype(config))
        frame_width = model.frame_width or model.width
        self.reads_text = model.readout == "full_text"

        self.tokens = factory.embed(VOCABULARY, model.width)
        self.action_blocks = factory.blocks(model.layers, model.width)
        self.write = factory.linear(model.width, frame_width)
        self.memory = SpatialMemory(map_factory, model, frame_width)
        self.readout = Decoder(factory, model.layers, model.context_length, model.width, memory_width=frame_width)
        # Uniform attention gives the player's place too little weight for a gradient to find it soon.
        for block in self.readout.blocks:
            block.cross.query.kernel[...] *= model.read_sharpness
        if self.reads_text:
            self.gates = gate_logits(model.layers, model.gate_init)
        else:
            self.positions = factory.positions(model.context_length, model.width)

    def decoders(self, example: Example, dropout: Dropout, edit: Edit = unchanged) -> DecoderFor:
        encoding = self._encode(example, dropout, edit)
        text = encoding.text
        gates: list[jax.Array | float] = [1.0] * len(self.readout.blocks)
        past = []
        if self.reads_text:
            gates = [jax.nn.sigmoid(logit[...]) for logit in self.gates]
            past = self._read_text(example, encoding, gates, dropout)
        # The place that predicts each answer's first byte. In a trace, that is the last byte of its action.
        first_places = text.action_ends if example.is_trace else text.answer_starts + len(POSITION_PROMPT) - 1

        def decoder_for(index: jax.Array, dropout: Dropout) -> AnswerDecoder:
            frame_CD = encoding.frames_FCD[index + 1] if example.is_trace else encoding.frames_FCD[-1]
            reads = [
                block.reader(frame_CD, dropout, gate=gate)
                for block, gate in zip(self.readout.blocks, gates, strict=True)
            ]
            if not self.reads_text:
                return self.readout.start_answer(self.tokens, CLOSING_BRACKET, reads)
            place = first_places[index]
            return self.readout.start_answer(self.tokens, CLOSING_BRACKET, reads, past, place, text.coordinates[place])

        return decoder_for

    def frames(self, example: Example) -> Frames:
        frames_FCD = self._encode(example, NO_DROPOUT, unchanged).frames_FCD
        return Frames(frames_FCD.reshape(len(frames_FCD), *self.memory.shape, -1), self.memory.board_cells())

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array | None:
        if example.is_trace:
            return None
        return self.cell_probabilities(self.decoders(example, NO_DROPOUT, edit), example)

    def context_needed(self, opening: np.ndarray, steps: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return opening + steps

    def _encode(self, example: Example, dropout: Dropout, edit: Edit) -> _Encoding:
        """Encodes each action from the text up to it, and writes the actions into the memory in turn."""
        text = transcribe(example, self.model_config.context_length, with_map=False)
        positions = self.readout.positions if self.reads_text else self.positions
        coordinates = text.coordinates
        embedded_LD = dropout(self.tokens(text.tokens) + positions(coordinates))

        x_LD = embedded_LD
        *inner_blocks, last_block = self.action_blocks
        for block in inner_blocks:
            x_LD = block(x_LD, block.keys(x_LD, coordinates), causal(len(x_LD)), dropout, coordinates=coordinates)
        # The last block is computed only at the last byte of each action.
        visible_TL = jnp.arange(len(x_LD)) <= text.action_ends[:, None]
        ends_TD = jnp.take(x_LD, text.action_ends, 0, mode="clip")
        end_coordinates = jnp.take(coordinates, text.action_ends, 0, mode="clip")
        keys = last_block.keys(x_LD, coordinates)
        actions_TD = last_block(ends_TD, keys, visible_TL, dropout, coordinates=end_coordinates)

        frames_FCD = self.memory(example.characters, self.write(actions_TD), example.active, dropout, edit)
        return _Encoding(frames_FCD, text, embedded_LD)

    def _read_text(
        self, example: Example, encoding: _Encoding, gates: list[jax.Array | float], dropout: Dropout
    ) -> list[KVCache]:
        """Returns each readout layer's keys of the text, in which every byte reads the frame that is current at it."""
        text = encoding.text
        places_L = jnp.arange(len(text.tokens))
        frame_of_L = jnp.sum(text.action_ends <= places_L[:, None], 1)
        begins_F = jnp.pad(text.action_ends, (1, 0))
        # The most bytes for which one frame is current: an action's line and, in a trace, its answer's line.
        span = ACTION_TOKENS.shape[1] + 1
        if example.is_trace:
            span += example.answers.shape[1] + 1

        def by_frame(read: Read) -> Read:
            """Groups the bytes by their frame, so that each group attends to one frame and not to all."""

            def grouped_read(x_LD: jax.Array) -> jax.Array:
                grouped = read(jnp.take(x_LD, begins_F[:, None] + jnp.arange(span), 0, mode="clip"))
                return grouped[frame_of_L, jnp.minimum(places_L - begins_F[frame_of_L], span - 1)]

            return grouped_read

        x_LD = encoding.embedded_LD
        coordinates = text.coordinates
        keys = []
        for block, gate in zip(self.readout.blocks, gates, strict=True):
            keys.append(block.keys(x_LD, coordinates))
            read = by_frame(block.reader(encoding.frames_FCD, dropout, gate=gate))
            x_LD = block(x_LD, keys[-1], causal(len(x_LD)), dropout, read, coordinates)
        return keys


class SpatialMemory(Canvas):
    """A canvas that each action rewrites, in a scan.

    The action's vector is added at every place, the places attend to each other, and each attends to its own past.
    """

    def __init__(self, factory: LayerFactory, model: SpatialConfig, width: int) -> None:
        super().__init__(factory, model, width)
        self.history = model.history
        self.remat = model.remat
        self.unroll = model.unroll or (_UNROLLED_ACTIONS if width >= _MIN_UNROLLED_WIDTH else 1)
        # Attention across frames has no near or far places to prefer.
        self.temporal_blocks = dataclasses.replace(factory, locality=0.0).blocks(model.temporal_layers, width)

    def __call__(
        self, characters: jax.Array, writes_TD: jax.Array, active_T: jax.Array, dropout: Dropout, edit: Edit
    ) -> jax.Array:
        """Returns the first frame and the frame after each action: [F, C, D]."""
        chex.assert_shape(writes_TD, (len(active_T), None))
        memory = self
        if platforms.choices().saves_launches:
            memory = nnx.clone(self)
            memory.spatial_blocks = nnx.List([block.with_norms_folded() for block in self.spatial_blocks])
            memory.temporal_blocks = nnx.List([block.with_norms_folded() for block in self.temporal_blocks])
        return memory._frames(characters, writes_TD, active_T, dropout, edit)

    def _frames(
        self, characters: jax.Array, writes_TD: jax.Array, active_T: jax.Array, dropout: Dropout, edit: Edit
    ) -> jax.Array:
        def edited(index: jax.Array, frame_CD: jax.Array) -> jax.Array:
            return edit(index, frame_CD.reshape(*self.shape, -1)).reshape(frame_CD.shape)

        first_CD = edited(jnp.int32(0), self.mix_cells(dropout(self.embed(characters, dropout)), dropout))
        count = len(writes_TD)
        steps = (jnp.arange(count), writes_TD, active_T)
        dropout_at = dropout.fork()
        # Until the window of history begins to slide, the keys of earlier frames stay the same and can be cached.
        cached_steps = min(count, self.history - 1) if self.temporal_blocks else count

        def step_with_cache(carry: tuple[jax.Array, list[KVCache]], step: tuple) -> tuple[tuple, jax.Array]:
            frame_CD, caches = carry
            index, write_D, active = step
            dropout = dropout_at(index)
            # The cache gets the keys of the last frame, which was not final in its own step, and of the new one.
            pair_C2D = jnp.stack([frame_CD, self.mix_cells(frame_CD + write_D, dropout)], 1)
            caches = list(caches)

            def extend_cache(layer: int, entries: KVCache) -> KVCache:
                caches[layer] = caches[layer].written(entries, index)
                return caches[layer]

            visible = jnp.arange(cached_steps + 1) <= index + jnp.arange(2)[:, None]
            next_CD = self._mix_time(pair_C2D, extend_cache, visible, dropout)
            frame_CD = jnp.where(active, edited(index + 1, next_CD), frame_CD)
            return (frame_CD, caches), frame_CD

        def step_with_window(window_CWD: jax.Array, step: tuple) -> tuple[jax.Array, jax.Array]:
            index, write_D, active = step
            dropout = dropout_at(index)
            last_CD = window_CWD[:, -1]
            stack = jnp.concatenate([window_CWD, self.mix_cells(last_CD + write_D, dropout)[:, None]], 1)
            next_CD = self._mix_time(stack, lambda layer, entries: entries, causal(self.history).visible_QK, dropout)
            frame_CD = jnp.where(active, edited(index + 1, next_CD), last_CD)
            return jnp.concatenate([window_CWD[:, 1:], frame_CD[:, None]], 1), frame_CD

        caches = [block.attention.empty_cache(len(first_CD), cached_steps + 1) for block in self.temporal_blocks]
        early_steps = [column[:cached_steps] for column in steps]
        _, early_frames = scan(step_with_cache, (first_CD, caches), early_steps, remat=self.remat, unroll=self.unroll)
        frames = [first_CD[None], early_frames]
        if cached_steps < count:
            later_steps = [column[cached_steps:] for column in steps]
            _, later_frames = scan(step_with_window, early_frames.swapaxes(0, 1), later_steps, remat=self.remat)
            frames.append(later_frames)
        return jnp.concatenate(frames)

    def _mix_time(
        self, x_CWD: jax.Array, all_keys: Callable[[int, KVCache], KVCache], visible: Array, dropout: Dropout
    ) -> jax.Array:
        """Lets each place attend to its own past, and returns the newest frame.

        `all_keys` maps a layer and its keys of `x_CWD` to all the keys that the layer attends to.
        """
        for layer, block in enumerate(self.temporal_blocks):
            keys = all_keys(layer, block.keys(x_CWD))
            if layer == len(self.temporal_blocks) - 1:  # Only the newest frame leaves the last block.
                x_CWD = x_CWD[:, -1:]
                visible = visible[-1:]
            x_CWD = block(x_CWD, keys, visible, dropout)
        return x_CWD[:, -1]
