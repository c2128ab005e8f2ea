"""The paper's byte Transformer, and the keys that all three of its Transformers share.

Shapes: L bytes of text, A answers, N bytes of an answer, V tokens of the vocabulary, D width.
"""

import dataclasses
import math
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax.config.fields import bounded
from maze_jax.config.models import ModelConfig
from maze_jax.config.world import WorldConfig
from maze_jax.models.answers import AnswerDecoder, ByteModel, Decoder, DecoderFor
from maze_jax.models.base import Edit, unchanged
from maze_jax.models.tokens import NEWLINE, VOCABULARY, Example, Transcript, transcribe
from maze_jax.nn.attention import KVCache, causal
from maze_jax.nn.layers import NO_DROPOUT, PAPER_INIT, Dropout, LayerFactory, Read
from maze_jax.nn.spec import compute_dtype

Places = jax.Array | np.ndarray  # Indices into the text. They are in NumPy if they are known before compiling.


@dataclasses.dataclass(frozen=True)
class TransformerConfig(ModelConfig):
    """The keys that the Transformers share. The defaults are the paper's, and docs/models.md explains the others."""

    init: Literal["paper", "fan_in", "mimetic"] = "paper"
    positions: Literal["learned", "grid"] = "learned"
    rotary: bool = False
    column_step: float = bounded(1.0, 1e-3, 1e3)
    locality: float = bounded(0.0, 0, 1e3)
    branch_scale: float = bounded(1.0, 0, 1e3)

    def layer_factory(self, rngs: nnx.Rngs, dtype: jnp.dtype, *, reads_map: bool = True) -> LayerFactory:
        """Returns a factory for these keys. `locality` and `branch_scale` apply only to blocks that read the map."""
        return LayerFactory(
            rngs,
            dtype,
            init=PAPER_INIT if self.init == "paper" else nnx.initializers.lecun_normal(),
            heads=self.heads,
            mlp_factor=self.mlp_factor,
            unit_tables=self.init != "paper",
            mimetic=self.init == "mimetic",
            grid=self.positions == "grid",
            rotary=self.rotary,
            column_step=self.column_step,
            locality=self.locality if reads_map and self.rotary else 0.0,
            branch_scale=self.branch_scale if reads_map else 1.0,
        )

    def width_factors(self) -> dict[str, int]:
        """Returns the numbers that must divide a width, each under the setting that needs it."""
        factors = {f"heads ({self.heads})": self.heads}
        if self.rotary:
            factors["rotary"] = 4 * self.heads  # Each head has a sine and a cosine for each of two axes.
        if self.positions == "grid":
            factors["positions=grid"] = 8  # The same four fill half of the width.
        return factors

    def width_step(self, config: WorldConfig) -> int:
        return math.lcm(*self.width_factors().values())

    def check(self, config: WorldConfig) -> None:
        for cause, factor in self.width_factors().items():
            self.require_multiple(config, "width", factor, cause)

    def unused_keys(self, config: WorldConfig) -> dict[str, str]:
        unused = {}
        if not self.rotary:
            unused["locality"] = f"{config.model_key('rotary')} is not set"
            if self.positions != "grid":
                unused["column_step"] = "no position embedding knows the columns"
        return unused


@dataclasses.dataclass(frozen=True)
class ByteConfig(TransformerConfig):
    """The keys of the byte Transformer.

    Attributes:
        state_tokens: extra tokens after each action, which the model reads but does not predict.
    """

    has_map_input = False

    state_tokens: int = bounded(0, 0, 1025)


class Prefill(NamedTuple):
    """The result of one pass over the text.

    Attributes:
        logits: [A, N, V], for the answers.
        keys: each layer's keys and values of the text.
        memories: a subclass's second stream, before each layer and after the last.
    """

    logits: jax.Array
    keys: list[KVCache]
    memories: list[jax.Array]
    text: Transcript


class ByteTransformer(ByteModel):
    """A causal Transformer over a record's text."""

    config_class = ByteConfig
    model_config: ByteConfig
    reads_memory = False

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        model = self.model_config
        factory = model.layer_factory(rngs, compute_dtype(config))
        self.tokens = factory.embed(VOCABULARY + 1 if model.state_tokens else VOCABULARY, model.width)
        self.main = Decoder(
            factory,
            model.layers,
            model.context_length,
            model.width,
            memory_width=model.width if self.reads_memory else 0,
            drops_attention_output=True,
        )

    def prefill(self, example: Example, dropout: Dropout) -> Prefill:
        """Runs the Transformer over the whole text, answers included."""
        model = self.model_config
        text = transcribe(example, model.context_length, with_map=True, state_tokens=model.state_tokens)
        all_places = np.arange(len(text.tokens))
        # Each byte of an answer is predicted at the place before it.
        answer_places = (text.answer_starts[:, None] - 1 + jnp.arange(example.answers.shape[1])).ravel()
        prunes_last_layer = len(answer_places) < len(all_places)

        coordinates = text.coordinates
        x_LD = dropout(self.tokens(text.tokens) + self.main.positions(coordinates))
        keys = []
        memories = [self.first_memory(example, text, dropout)]
        for layer, block in enumerate(self.main.blocks):
            keys.append(block.keys(x_LD, coordinates))
            memories.append(self.next_memory(layer, memories[-1], x_LD, text, dropout))
            if prunes_last_layer and layer == model.layers - 1:
                # Nothing reads the last layer's output at any other place.
                x_LD = jnp.take(x_LD, answer_places, 0, mode="clip")
                coordinates = jnp.take(coordinates, answer_places, 0, mode="clip")
                read = self.reader(layer, memories[layer], answer_places, text, dropout)
                x_LD = block(x_LD, keys[-1], all_places <= answer_places[:, None], dropout, read, coordinates)
            else:
                read = self.reader(layer, memories[layer], all_places, text, dropout)
                x_LD = block(x_LD, keys[-1], causal(len(x_LD)), dropout, read, coordinates)
        if not prunes_last_layer:
            x_LD = jnp.take(x_LD, answer_places, 0, mode="clip")

        logits = self.tokens.logits(self.main.norm(x_LD), VOCABULARY)
        return Prefill(logits.reshape(*example.answers.shape, -1), keys, memories, text)

    def prompt(self, example: Example) -> str:
        return ""

    def logits(self, example: Example, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        return self.prefill(example, dropout).logits

    def decoders(self, example: Example, dropout: Dropout) -> DecoderFor:
        prefill = self.prefill(example, dropout)
        text = prefill.text

        def decoder_for(index: jax.Array, dropout: Dropout) -> AnswerDecoder:
            newline = text.answer_starts[index] - 1
            reads = [
                self.reader(layer, memory, newline[None], text, dropout)
                for layer, memory in enumerate(prefill.memories[:-1])
            ]
            return self.main.start_answer(self.tokens, NEWLINE, reads, prefill.keys, newline, text.coordinates[newline])

        return decoder_for

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array | None:
        if example.is_trace:
            return None
        return self.cell_probabilities(self.decoders(example, NO_DROPOUT), example)

    def context_needed(self, opening: np.ndarray, steps: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return opening + steps + actions * self.model_config.state_tokens

    # A subclass adds a second stream through these three methods.

    def first_memory(self, example: Example, text: Transcript, dropout: Dropout) -> jax.Array:
        """Returns the second stream before the first layer."""
        return jnp.zeros(0)

    def next_memory(
        self, layer: int, memory: jax.Array, x_LD: jax.Array, text: Transcript, dropout: Dropout
    ) -> jax.Array:
        """Returns the second stream after a layer, given both streams before it."""
        return memory

    def reader(self, layer: int, memory: jax.Array, places: Places, text: Transcript, dropout: Dropout) -> Read | None:
        """Returns the cross-attention by which these places of the text read the second stream."""
        return None
