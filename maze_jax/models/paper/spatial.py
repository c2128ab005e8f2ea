"""The paper's spatial-memory Transformer. Shapes: L bytes of text, F frames, C canvas cells, D width."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.models.answers import CLOSING_BRACKET, AnswerDecoder, ByteModel, Decoder
from maze_jax.models.base import Edit, Frames, unchanged
from maze_jax.models.paper.memory import SpatialMemory
from maze_jax.models.tokens import (
    ACTION_TOKENS,
    POSITION_PROMPT,
    VOCABULARY,
    Example,
    Transcript,
    transcribe,
)
from maze_jax.nn.attention import KVCache, causal
from maze_jax.nn.layers import NO_DROPOUT, Block, Dropout, LayerFactory, Read, blocks


class SpatialTransformer(ByteModel):
    """All frames of a trace come from one scan, and every answer is written from its own frame."""

    reads_map_as_text = False

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        model, factory = config.model, LayerFactory.for_transformer(config, rngs)
        frame_width = model.frame_width or model.width
        self.tokens = factory.embed(VOCABULARY, model.width)
        self.action_blocks = blocks(factory, model.layers, model.width)
        self.write = factory.linear(model.width, frame_width)
        self.memory = SpatialMemory(factory.for_the_map(), frame_width)
        self.readout = Decoder(factory, model.layers, model.context_length, memory_width=frame_width)
        if config.readout == "full_text":
            self.gates = nnx.List([factory.gate() for _ in range(model.layers)])
        else:
            self.positions = factory.positions(model.context_length, model.width)

    def context_needed(self, opening: np.ndarray, steps: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return opening + steps

    def frames(self, example: Example) -> Frames:
        frames_FCD = self._remember(example, NO_DROPOUT, unchanged)[0]
        return Frames(frames_FCD.reshape(len(frames_FCD), *self.memory.shape, -1), self.memory.board_cells())

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array | None:
        if example.is_trace:
            return None
        return self.cell_probabilities(self.decoders(example, NO_DROPOUT, edit)(jnp.int32(0), NO_DROPOUT), example)

    def _remember(self, example: Example, dropout: Dropout, edit: Edit) -> tuple[jax.Array, Transcript, jax.Array]:
        """The frames [F, C, D], with the text and its embedding."""
        text = transcribe(example, self.config.model.context_length, with_map=False)
        positions = self.readout.positions if self.config.readout == "full_text" else self.positions
        at = text.coordinates
        x = embedded = dropout(self.tokens(text.tokens) + positions(at))
        *inner, last = self.action_blocks
        for block in inner:
            x = block(x, block.keys(x, at), causal(len(x)), dropout, at=at)
        visible = jnp.arange(len(x)) <= text.action_ends[:, None]
        ends_TD, ends_at = (jnp.take(array, text.action_ends, 0, mode="clip") for array in (x, at))
        x = last(ends_TD, last.keys(x, at), visible, dropout, at=ends_at)
        return self.memory(example.characters, self.write(x), example.active, dropout, edit), text, embedded

    def decoders(
        self, example: Example, dropout: Dropout, edit: Edit = unchanged
    ) -> Callable[[jax.Array, Dropout], AnswerDecoder]:
        frames_FCD, text, embedded = self._remember(example, dropout, edit)
        full_text = self.config.readout == "full_text"
        gates: list[jax.Array | float] = (
            [jax.nn.sigmoid(gate[...]) for gate in self.gates] if full_text else [1.0] * len(self.readout.blocks)
        )
        layers: list[tuple[Block, jax.Array | float]] = list(zip(self.readout.blocks, gates, strict=True))
        past = self._read_source(example, text, embedded, frames_FCD, layers, dropout) if full_text else []
        # In a trace no newline parts the source from its target: the action's last byte predicts the first.
        firsts = text.action_ends if example.is_trace else text.answer_starts + len(POSITION_PROMPT) - 1

        def decoder(index: jax.Array, dropout: Dropout) -> AnswerDecoder:
            frame_CD = frames_FCD[index + 1] if example.is_trace else frames_FCD[-1]
            reads = [block.reader(frame_CD, dropout, gate=gate) for block, gate in layers]
            if not full_text:
                return self.readout.decoder(self.tokens, CLOSING_BRACKET, reads)
            first = firsts[index]
            return self.readout.decoder(self.tokens, CLOSING_BRACKET, reads, past, first, text.coordinates[first])

        return decoder

    def _read_source(
        self,
        example: Example,
        text: Transcript,
        x_LD: jax.Array,
        frames_FCD: jax.Array,
        layers: list[tuple[Block, jax.Array | float]],
        dropout: Dropout,
    ) -> list[KVCache]:
        """Each layer's keys of the text, in which every byte reads the frame that is current at it."""
        places = jnp.arange(len(x_LD))
        frame_of_L = jnp.sum(text.action_ends <= places[:, None], 1)
        begins_F = jnp.pad(text.action_ends, (1, 0))
        span = ACTION_TOKENS.shape[1] + 1 + (example.answers.shape[1] + 1) * example.is_trace

        def by_frame(read: Read) -> Read:
            def grouped_read(x_LD: jax.Array) -> jax.Array:
                grouped = read(jnp.take(x_LD, begins_F[:, None] + jnp.arange(span), 0, mode="clip"))
                return grouped[frame_of_L, jnp.minimum(places - begins_F[frame_of_L], span - 1)]

            return grouped_read

        keys, at = [], text.coordinates
        for block, gate in layers:
            keys.append(block.keys(x_LD, at))
            read = by_frame(block.reader(frames_FCD, dropout, gate=gate))
            x_LD = block(x_LD, keys[-1], causal(len(x_LD)), dropout, read, at)
        return keys
