"""The paper's byte Transformer. Shapes: L bytes of text, A answers, N bytes of an answer."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.models.answers import AnswerDecoder, ByteModel, Decoder
from maze_jax.models.base import Edit, unchanged
from maze_jax.models.tokens import NEWLINE, VOCABULARY, Example, Transcript, transcribe
from maze_jax.nn.attention import KVCache, causal
from maze_jax.nn.layers import NO_DROPOUT, Dropout, LayerFactory, Read

Places = jax.Array | np.ndarray  # In NumPy where they are known before compiling.


class Prefill(NamedTuple):
    """One pass over the text: the answers' logits, each layer's keys, and any second stream before each layer."""

    logits: jax.Array
    keys: list[KVCache]
    memories: list[jax.Array]
    text: Transcript


class ByteTransformer(ByteModel):
    reads_memory = False

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        model, factory = config.model, LayerFactory.for_transformer(config, rngs).for_the_map()
        self.tokens = factory.embed(VOCABULARY + (model.state_tokens > 0), model.width)
        memory_width = model.width * self.reads_memory
        self.main = Decoder(
            factory, model.layers, model.context_length, memory_width=memory_width, drops_attention_output=True
        )

    def prompt(self, example: Example) -> str:
        return ""

    def context_needed(self, opening: np.ndarray, steps: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return opening + steps + actions * self.config.model.state_tokens

    def logits(self, example: Example, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        return self.prefill(example, dropout).logits

    def decoders(self, example: Example, dropout: Dropout) -> Callable[[jax.Array, Dropout], AnswerDecoder]:
        done = self.prefill(example, dropout)

        def decoder(index: jax.Array, dropout: Dropout) -> AnswerDecoder:
            newline = done.text.answer_starts[index] - 1
            reads = [
                self.reader(layer, memory, newline[None], done.text, dropout)
                for layer, memory in enumerate(done.memories[:-1])
            ]
            return self.main.decoder(self.tokens, NEWLINE, reads, done.keys, newline, done.text.coordinates[newline])

        return decoder

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array | None:
        if example.is_trace:
            return None
        return self.cell_probabilities(self.decoders(example, NO_DROPOUT)(jnp.int32(0), NO_DROPOUT), example)

    def prefill(self, example: Example, dropout: Dropout) -> Prefill:
        model = self.config.model
        text = transcribe(example, model.context_length, with_map=True, state_tokens=model.state_tokens)
        everywhere = np.arange(len(text.tokens))
        wanted = (text.answer_starts[:, None] - 1 + jnp.arange(example.answers.shape[1])).ravel()
        at = text.coordinates
        x = dropout(self.tokens(text.tokens) + self.main.positions(at))
        keys, memories = [], [self.first_memory(example, text, dropout)]
        for layer, block in enumerate(self.main.blocks):
            keys.append(block.keys(x, at))
            memories.append(self.next_memory(layer, memories[-1], x, text, dropout))
            places: Places = everywhere
            # Only the answers' places are read from the last layer.
            if layer == model.layers - 1 and len(wanted) < len(everywhere):
                places, x, at = wanted, jnp.take(x, wanted, 0, mode="clip"), jnp.take(at, wanted, 0, mode="clip")
            read = self.reader(layer, memories[layer], places, text, dropout)
            visible = causal(len(x)) if places is everywhere else everywhere <= places[:, None]
            x = block(x, keys[-1], visible, dropout, read, at)
        if places is everywhere:
            x = jnp.take(x, wanted, 0, mode="clip")
        logits = self.tokens.logits(self.main.norm(x), VOCABULARY)
        return Prefill(logits.reshape(*example.answers.shape, -1), keys, memories, text)

    # A subclass adds a second stream through these three.

    def first_memory(self, example: Example, text: Transcript, dropout: Dropout) -> jax.Array:
        return jnp.zeros(0)

    def next_memory(
        self, layer: int, memory: jax.Array, x_LD: jax.Array, text: Transcript, dropout: Dropout
    ) -> jax.Array:
        return memory

    def reader(self, layer: int, memory: jax.Array, places: Places, text: Transcript, dropout: Dropout) -> Read | None:
        return None
