"""Writing an answer byte by byte, with the truth given or greedily. Shapes: N bytes, V vocabulary, P past bytes."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.env.maze import cell_grid, on_board
from maze_jax.models.base import Score, WorldModel
from maze_jax.models.tokens import PAD, POSITION_PROMPT, VOCABULARY, Example, position_tokens, to_tokens
from maze_jax.nn.attention import KVCache, causal
from maze_jax.nn.layers import NO_DROPOUT, Block, Dropout, Embed, LayerFactory, Read, blocks
from maze_jax.nn.positions import Coordinates
from maze_jax.trees import Array

CLOSING_BRACKET = ord(">")


@dataclasses.dataclass(frozen=True)
class AnswerDecoder:
    """A causal stack, ready to write one answer.

    Attributes:
        embed: from tokens and their offsets in the answer to the stack's input.
        unembed: from the stack's output to logits.
        first: the token that predicts the answer's first byte.
        reads: each block's cross-attention, if any.
        past: each block's keys of the text before `first`, if any, of which `past_length` count.
        origin: the line and the column of `first`.
    """

    blocks: Sequence[Block]
    embed: Callable[[jax.Array, jax.Array], jax.Array]
    unembed: Callable[[jax.Array], jax.Array]
    first: jax.Array | int
    reads: Sequence[Read | None]
    past: Sequence[KVCache] = ()
    past_length: jax.Array | int = 0
    origin: jax.Array | int = 0

    def teacher_force(self, target_N: jax.Array, dropout: Dropout) -> jax.Array:
        """The logits [N, V] of each byte, given the true bytes before it."""
        tokens = jnp.concatenate([jnp.full(1, self.first), target_N[:-1]])
        offsets = jnp.arange(len(tokens))
        x, at = dropout(self.embed(tokens, offsets)), _along_line(self.origin, offsets)
        for layer, block in enumerate(self.blocks):
            x = self._apply(layer, x, block.keys(x, at), causal(len(tokens)).visible_QK, dropout, at)
        return self.unembed(x)

    def generate(self, length: int) -> jax.Array:
        """Greedy decoding with a key/value cache."""

        def next_byte(carry: tuple, offset: jax.Array) -> tuple[tuple, jax.Array]:
            token, caches = carry[0], list(carry[1])
            x, at = self.embed(token[None], offset[None]), _along_line(self.origin, offset[None])
            for layer, block in enumerate(self.blocks):
                caches[layer] = caches[layer].written(block.keys(x, at), offset)
                x = self._apply(layer, x, caches[layer], jnp.arange(length)[None] <= offset, NO_DROPOUT, at)
            token = jnp.argmax(self.unembed(x)[0])
            return (token, caches), token

        caches = [block.attention.empty_cache(length) for block in self.blocks]
        return jax.lax.scan(next_byte, (jnp.int32(self.first), caches), jnp.arange(length))[1]

    def _apply(
        self, layer: int, x: jax.Array, keys: KVCache, mask: Array, dropout: Dropout, at: Coordinates
    ) -> jax.Array:
        if self.past:
            visible_P = jnp.arange(self.past[layer].keys.shape[-2]) < self.past_length
            keys = self.past[layer].then(keys)
            mask = jnp.concatenate([jnp.broadcast_to(visible_P, (len(x), len(visible_P))), mask], 1)
        return self.blocks[layer](x, keys, mask, dropout, self.reads[layer], at)


def _along_line(origin: jax.Array | int, offsets_N: jax.Array) -> Coordinates:
    return origin + jnp.stack([jnp.zeros_like(offsets_N), offsets_N], -1)


class Decoder(nnx.Module):
    """Causal blocks with their own positions and final norm. The token embedding is the owner's."""

    def __init__(self, factory: LayerFactory, layers: int, length: int, **options: object) -> None:
        width = factory.config.model.width
        self.positions = factory.positions(length, width)
        self.blocks = blocks(factory, layers, width, **options)
        self.norm = factory.norm(width)

    def decoder(
        self,
        tokens: Embed,
        first: jax.Array | int,
        reads: Sequence[Read | None],
        past: Sequence[KVCache] = (),
        past_length: jax.Array | int = 0,
        origin: jax.Array | int = 0,
    ) -> AnswerDecoder:
        return AnswerDecoder(
            blocks=list(self.blocks),
            embed=lambda token, offset: (
                tokens(token) + self.positions(_along_line(origin, offset), past_length + offset)
            ),
            unembed=lambda x: tokens.logits(self.norm(x), VOCABULARY),
            first=first,
            reads=reads,
            past=past,
            past_length=past_length,
            origin=origin,
        )


class ByteModel(WorldModel):
    """A model that answers in bytes. It supplies an `AnswerDecoder` for each answer."""

    def decoders(self, example: Example, dropout: Dropout) -> Callable[[jax.Array, Dropout], AnswerDecoder]:
        """Reads the example, and gives the decoder for an answer's index."""
        raise NotImplementedError

    def prompt(self, example: Example) -> str:
        """The beginning of each answer, which the model is given and carries no loss."""
        return "" if example.is_trace else POSITION_PROMPT

    def targets(self, example: Example) -> jax.Array:
        return example.answers[:, len(self.prompt(example)) :]

    def logits(self, example: Example, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        """The logits [A, N, V] for `targets`."""
        return self.teacher_force(self.decoders(example, dropout), example, dropout)

    def teacher_force(
        self, decoder: Callable[[jax.Array, Dropout], AnswerDecoder], example: Example, dropout: Dropout
    ) -> jax.Array:
        dropout_for = dropout.fork()

        def teacher_force(index: jax.Array, target: jax.Array) -> jax.Array:
            own_dropout = dropout_for(index)
            return decoder(index, own_dropout).teacher_force(target, own_dropout)

        return jax.vmap(teacher_force)(jnp.arange(len(example.answers)), self.targets(example))

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        return score_bytes(self.logits(example, Dropout(self.config.model.dropout, key)), self.targets(example))

    def decode(self, example: Example) -> jax.Array:
        decoder = self.decoders(example, NO_DROPOUT)(example.last_answer, NO_DROPOUT)
        return jnp.concatenate([to_tokens([self.prompt(example)])[0], decoder.generate(self.targets(example).shape[1])])

    def cell_probabilities(self, decoder: AnswerDecoder, example: Example) -> jax.Array:
        """For each cell of the board, the probability that the decoder names it."""

        def chance(cell: jax.Array) -> jax.Array:
            target = position_tokens(cell, example.canvas)[len(self.prompt(example)) :]
            return jnp.exp(-score_bytes(decoder.teacher_force(target, NO_DROPOUT), target).nll)

        cells = jnp.asarray(cell_grid(example.canvas))
        return jax.vmap(jax.vmap(chance))(cells) * on_board(example.size, example.canvas)


def score_bytes(logits_ANV: jax.Array, targets_AN: jax.Array) -> Score:
    counted = targets_AN != PAD
    chosen = jnp.sum(logits_ANV * jax.nn.one_hot(targets_AN, VOCABULARY), -1)
    nll = jnp.sum((jax.nn.logsumexp(logits_ANV, -1) - chosen) * counted, -1)
    correct = jnp.all((logits_ANV.argmax(-1) == targets_AN) | ~counted, -1)
    return Score(nll, counted.sum(-1), correct & counted.any(-1))
