"""The paper's auxiliary latent-memory Transformer. Shapes: L bytes of text, M latents, D width."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.models.answers import Decoder, score_bytes
from maze_jax.models.base import Score
from maze_jax.models.paper.byte import ByteTransformer, Places, Prefill
from maze_jax.models.tokens import NEWLINE, Example, Transcript
from maze_jax.nn.attention import Mask, Staircase, causal, staircase
from maze_jax.nn.layers import Dropout, LayerFactory, Read, blocks


class AuxiliaryTransformer(ByteTransformer):
    """A byte Transformer beside a stream of latents. In each layer, each reads the other as it was before the layer."""

    reads_memory = True

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        model, factory = config.model, LayerFactory.for_transformer(config, rngs).for_the_map()
        super().__init__(config, rngs)
        options = {"memory_width": model.width, "drops_attention_output": True}
        self.latent_positions = factory.positions(model.context_length * model.latents_per_byte, model.width)
        if factory.grid:  # The latents of one byte have the same coordinates.
            self.latent_kinds = factory.embed(model.latents_per_byte, model.width)
        self.latent_blocks = blocks(factory, model.layers, model.width, **options)
        if model.gate_mode == "learned":
            self.gates = nnx.List([factory.gate() for _ in range(model.layers)])
        if model.head_weight:
            self.head = Decoder(factory, model.head_layers, model.context_length, **options)

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        dropout = Dropout(self.config.model.dropout, key)
        done = self.prefill(example, dropout)
        score = score_bytes(done.logits, example.answers)
        if key is None or not self.config.model.head_weight:
            return score
        head = score_bytes(self.head_logits(example, done, dropout)[None], example.answers)
        return score._replace(extra_loss=self.config.model.head_weight * head.nll.sum())

    def head_logits(self, example: Example, done: Prefill, dropout: Dropout) -> jax.Array:
        """The training-only decoder, which sees the source through the final latents alone."""
        latents_MD = done.memories[-1]
        of_source = self._owners(latents_MD) < done.text.answer_starts[0]
        reads = [block.reader(latents_MD, dropout, of_source) for block in self.head.blocks]
        return self.head.decoder(self.tokens, NEWLINE, reads).teacher_force(example.answers[0], dropout)

    def first_memory(self, example: Example, text: Transcript, dropout: Dropout) -> jax.Array:
        source_bound = len(text.tokens)
        if source_bound < self.config.model.context_length:
            source_bound -= example.answers.size
        model = self.config.model
        latents_MD = self.latent_positions(jnp.repeat(text.coordinates[:source_bound], model.latents_per_byte, 0))
        if model.positions == "grid":
            latents_MD += jnp.tile(self.latent_kinds.embedding[...], (source_bound, 1))
        return dropout(latents_MD)

    def next_memory(
        self, layer: int, memory: jax.Array, x_LD: jax.Array, text: Transcript, dropout: Dropout
    ) -> jax.Array:
        block, at = self.latent_blocks[layer], text.coordinates[self._owners(memory)]
        read = block.reader(x_LD, dropout, staircase(self._owners(memory) + 1, len(x_LD)))
        return block(memory, block.keys(memory, at), causal(len(memory)), dropout, read, at)

    def reader(self, layer: int, memory: jax.Array, places: Places, text: Transcript, dropout: Dropout) -> Read | None:
        model = self.config.model
        if model.gate_mode == "off":
            return None
        gate = 1.0 if model.gate_mode == "open" else model.gate_scale
        opening = jax.nn.sigmoid(self.gates[layer][...]) if model.gate_mode == "learned" else 1.0
        visible = self._owners(memory) <= jnp.minimum(places, text.answer_starts[0] - 1)[:, None]
        mask: Mask = (
            Staircase(visible, (places + 1) * model.latents_per_byte) if isinstance(places, np.ndarray) else visible
        )
        return self.main.blocks[layer].reader(memory, dropout, mask, gate * opening)

    def _owners(self, latents_MD: jax.Array) -> np.ndarray:
        """The source byte that each latent belongs to."""
        return np.arange(len(latents_MD)) // self.config.model.latents_per_byte
