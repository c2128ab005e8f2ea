"""The paper's auxiliary latent-memory Transformer. Shapes: L bytes of text, M latents, D width."""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax.config.fields import MAX_LAYERS, bounded
from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError
from maze_jax.models.answers import Decoder, score_bytes
from maze_jax.models.base import Score
from maze_jax.models.paper.byte import ByteConfig, ByteTransformer, Places, Prefill
from maze_jax.models.tokens import NEWLINE, Example, Transcript
from maze_jax.nn.attention import Mask, Staircase, causal, staircase
from maze_jax.nn.layers import Dropout, Read, gate_logits
from maze_jax.nn.spec import compute_dtype


@dataclasses.dataclass(frozen=True)
class AuxiliaryConfig(ByteConfig):
    """The keys of the auxiliary-memory Transformer.

    Attributes:
        latents_per_byte: the latent vectors for each byte of the input.
        gate_mode: the gate through which the text reads the latents: `learned`, `fixed` at `gate_scale`, `open`
            at 1, or `off`.
        gate_init: where a learned gate starts. It is multiplied by `gate_scale`.
        head_weight: the loss weight of a decoder of `head_layers` layers that is used only in training.
    """

    latents_per_byte: int = bounded(1, 1, 1025)
    gate_mode: Literal["learned", "fixed", "open", "off"] = "learned"
    gate_scale: float = bounded(1.0, 0)
    gate_init: float = bounded(0.05, 1e-9, 1)
    head_weight: float = bounded(0.0, 0)
    head_layers: int = bounded(1, 1, MAX_LAYERS + 1)

    def check(self, config: WorldConfig) -> None:
        super().check(config)
        if config.is_text:
            raise InputError("config.model.name: the aux model serves the position tasks only")

    def unused_keys(self, config: WorldConfig) -> dict[str, str]:
        unused = super().unused_keys(config)
        gate_mode = f"{config.model_key('gate_mode')} is {self.gate_mode}"
        if self.gate_mode != "learned":
            unused["gate_init"] = gate_mode
        if self.gate_mode in ("open", "off"):
            unused["gate_scale"] = gate_mode
        if not self.head_weight:
            unused["head_layers"] = f"{config.model_key('head_weight')} is 0"
            if self.gate_mode == "off":
                unused["latents_per_byte"] = "nothing reads the latents"
        return unused


class AuxiliaryTransformer(ByteTransformer):
    """A byte Transformer beside a stream of latents. In each layer, each reads the other as it was before the layer."""

    config_class = AuxiliaryConfig
    model_config: AuxiliaryConfig
    reads_memory = True

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        model = self.model_config
        factory = model.layer_factory(rngs, compute_dtype(config))
        block_options = {"memory_width": model.width, "drops_attention_output": True}
        self.latent_positions = factory.positions(model.context_length * model.latents_per_byte, model.width)
        if model.positions == "grid":  # The latents of one byte have the same coordinates, and would be identical.
            self.latent_kinds = factory.embed(model.latents_per_byte, model.width)
        self.latent_blocks = factory.blocks(model.layers, model.width, **block_options)
        if model.gate_mode == "learned":
            self.gates = gate_logits(model.layers, model.gate_init)
        if model.head_weight:
            self.head = Decoder(factory, model.head_layers, model.context_length, model.width, **block_options)

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        model = self.model_config
        dropout = Dropout(model.dropout, key)
        prefill = self.prefill(example, dropout)
        score = score_bytes(prefill.logits, example.answers)
        if key is None or not model.head_weight:
            return score
        head_score = score_bytes(self.head_logits(example, prefill, dropout)[None], example.answers)
        return score._replace(extra_loss=model.head_weight * head_score.nll.sum())

    def head_logits(self, example: Example, prefill: Prefill, dropout: Dropout) -> jax.Array:
        """Returns the logits of the training-only decoder, which sees the input through the final latents alone."""
        latents_MD = prefill.memories[-1]
        is_input_M = self._byte_of(latents_MD) < prefill.text.answer_starts[0]
        reads = [block.reader(latents_MD, dropout, is_input_M) for block in self.head.blocks]
        decoder = self.head.start_answer(self.tokens, NEWLINE, reads)
        return decoder.teacher_force(example.answers[0], dropout)

    def first_memory(self, example: Example, text: Transcript, dropout: Dropout) -> jax.Array:
        model = self.model_config
        # The answer's bytes need no latents. If the text was cut at the context's end, it may have no room for them.
        input_bytes = len(text.tokens)
        if input_bytes < model.context_length:
            input_bytes -= example.answers.size
        coordinates = jnp.repeat(text.coordinates[:input_bytes], model.latents_per_byte, 0)
        latents_MD = self.latent_positions(coordinates)
        if model.positions == "grid":
            latents_MD += jnp.tile(self.latent_kinds.embedding[...], (input_bytes, 1))
        return dropout(latents_MD)

    def next_memory(
        self, layer: int, memory: jax.Array, x_LD: jax.Array, text: Transcript, dropout: Dropout
    ) -> jax.Array:
        block = self.latent_blocks[layer]
        byte_M = self._byte_of(memory)
        coordinates = text.coordinates[byte_M]
        # A latent reads the text up to its own byte.
        read = block.reader(x_LD, dropout, staircase(byte_M + 1, len(x_LD)))
        return block(memory, block.keys(memory, coordinates), causal(len(memory)), dropout, read, coordinates)

    def reader(self, layer: int, memory: jax.Array, places: Places, text: Transcript, dropout: Dropout) -> Read | None:
        model = self.model_config
        gate: jax.Array | float
        match model.gate_mode:
            case "off":
                return None
            case "open":
                gate = 1.0
            case "fixed":
                gate = model.gate_scale
            case "learned":
                gate = model.gate_scale * jax.nn.sigmoid(self.gates[layer][...])

        # A byte reads the latents up to its own, and never those of the answer.
        visible = self._byte_of(memory) <= jnp.minimum(places, text.answer_starts[0] - 1)[:, None]
        mask: Mask = visible
        if isinstance(places, np.ndarray):
            mask = Staircase(visible, (places + 1) * model.latents_per_byte)
        return self.main.blocks[layer].reader(memory, dropout, mask, gate)

    def _byte_of(self, latents_MD: jax.Array) -> np.ndarray:
        """Returns the index of the byte that each latent belongs to."""
        return np.arange(len(latents_MD)) // self.model_config.latents_per_byte
