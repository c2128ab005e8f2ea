"""Writing an answer byte by byte, by teacher forcing or greedily.

Shapes: A answers, N bytes of an answer, P bytes of the text before it, V tokens of the vocabulary, D width.
"""

import dataclasses
from collections.abc import Callable, Sequence

import chex
import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.aliases import Tree
from maze_jax.env.maze import cell_grid, on_board
from maze_jax.models.base import Score, WorldModel
from maze_jax.models.tokens import PAD, POSITION_PROMPT, VOCABULARY, Example, position_tokens, to_tokens
from maze_jax.nn.attention import KVCache, causal
from maze_jax.nn.layers import NO_DROPOUT, Block, Dropout, Embed, LayerFactory, Read
from maze_jax.nn.positions import Coordinates
from maze_jax.trees import Array

CLOSING_BRACKET = ord(">")


@dataclasses.dataclass(frozen=True)
class AnswerDecoder:
    """A stack of causal blocks that is ready to write one answer.

    Attributes:
        embed: maps tokens and their offsets in the answer to the stack's input.
        unembed: maps the stack's output to logits.
        first_token: the token that predicts the answer's first byte.
        reads: each block's cross-attention, if it has one.
        past: each block's keys of the text before `first_token`, if any. Only the first `past_length` count.
        origin: the line and the column of `first_token`.
        line_length: the tokens in each line, for an answer of several lines.
    """

    blocks: Sequence[Block]
    embed: Callable[[jax.Array, jax.Array], jax.Array]
    unembed: Callable[[jax.Array], jax.Array]
    first_token: jax.Array | int
    reads: Sequence[Read | None]
    past: Sequence[KVCache] = ()
    past_length: jax.Array | int = 0
    origin: jax.Array | int = 0
    line_length: int | None = None

    def teacher_force(self, target_N: jax.Array, dropout: Dropout) -> jax.Array:
        """Returns the logits [N, V] of each byte, given the true bytes before it."""
        tokens_N = jnp.concatenate([jnp.full(1, self.first_token), target_N[:-1]])
        offsets_N = jnp.arange(len(tokens_N))
        x_ND = dropout(self.embed(tokens_N, offsets_N))
        coordinates = self._coordinates(offsets_N)
        for layer, block in enumerate(self.blocks):
            keys = block.keys(x_ND, coordinates)
            x_ND = self._apply_block(layer, x_ND, keys, causal(len(tokens_N)).visible_QK, dropout, coordinates)
        return self.unembed(x_ND)

    def generate(self, length: int) -> jax.Array:
        """Returns `length` tokens, decoded greedily with a key/value cache."""

        def next_byte(carry: tuple, offset: jax.Array) -> tuple[tuple, jax.Array]:
            token, caches = carry
            caches = list(caches)
            x_1D = self.embed(token[None], offset[None])
            coordinates = self._coordinates(offset[None])
            visible_1N = jnp.arange(length)[None] <= offset
            for layer, block in enumerate(self.blocks):
                caches[layer] = caches[layer].written(block.keys(x_1D, coordinates), offset)
                x_1D = self._apply_block(layer, x_1D, caches[layer], visible_1N, NO_DROPOUT, coordinates)
            token = jnp.argmax(self.unembed(x_1D)[0])
            return (token, caches), token

        caches = [block.attention.empty_cache(length) for block in self.blocks]
        _, tokens_N = jax.lax.scan(next_byte, (jnp.int32(self.first_token), caches), jnp.arange(length))
        return tokens_N

    def _coordinates(self, offsets_N: jax.Array) -> Coordinates:
        if self.line_length is None:
            return _along_line(self.origin, offsets_N)
        return self.origin + jnp.stack(jnp.divmod(offsets_N, self.line_length), -1)

    def _apply_block(
        self, layer: int, x_ND: jax.Array, keys: KVCache, mask: Array, dropout: Dropout, coordinates: Coordinates
    ) -> jax.Array:
        if self.past:
            visible_P = jnp.arange(self.past[layer].keys.shape[-2]) < self.past_length
            keys = self.past[layer].then(keys)
            mask = jnp.concatenate([jnp.broadcast_to(visible_P, (len(x_ND), len(visible_P))), mask], 1)
        return self.blocks[layer](x_ND, keys, mask, dropout, self.reads[layer], coordinates)


# From the index of one of an example's answers, and that answer's dropout, to its decoder.
DecoderFor = Callable[[jax.Array, Dropout], AnswerDecoder]


def _along_line(origin: jax.Array | int, offsets_N: jax.Array) -> Coordinates:
    """Returns the coordinates of bytes that follow `origin` on its line."""
    return origin + jnp.stack([jnp.zeros_like(offsets_N), offsets_N], -1)


class Decoder(nnx.Module):
    """Causal blocks with their own positions and final norm. The token embedding belongs to the model."""

    def __init__(self, factory: LayerFactory, layers: int, length: int, width: int, **block_options: Tree) -> None:
        self.positions = factory.positions(length, width)
        self.blocks = factory.blocks(layers, width, **block_options)
        self.norm = factory.norm(width)

    def start_answer(
        self,
        tokens: Embed,
        first_token: jax.Array | int,
        reads: Sequence[Read | None],
        past: Sequence[KVCache] = (),
        past_length: jax.Array | int = 0,
        origin: jax.Array | int = 0,
    ) -> AnswerDecoder:
        """Returns these blocks, ready to write one answer. `AnswerDecoder` describes the arguments."""

        def embed(token: jax.Array, offset: jax.Array) -> jax.Array:
            return tokens(token) + self.positions(_along_line(origin, offset), past_length + offset)

        def unembed(x_ND: jax.Array) -> jax.Array:
            return tokens.logits(self.norm(x_ND), VOCABULARY)

        return AnswerDecoder(list(self.blocks), embed, unembed, first_token, reads, past, past_length, origin)


class ByteModel(WorldModel):
    """A model that answers in bytes. A subclass supplies `decoders`."""

    def decoders(self, example: Example, dropout: Dropout) -> DecoderFor:
        """Reads the example, and returns a function that gives the decoder of each answer."""
        raise NotImplementedError

    def prompt(self, example: Example) -> str:
        """Returns the beginning of each answer, which the model is given and which carries no loss."""
        return "" if example.is_trace else POSITION_PROMPT

    def targets(self, example: Example) -> jax.Array:
        """Returns the bytes [A, N] that the model must predict."""
        return example.answers[:, len(self.prompt(example)) :]

    def logits(self, example: Example, dropout: Dropout = NO_DROPOUT) -> jax.Array:
        """Returns the logits [A, N, V] for `targets`."""
        return self.teacher_force(self.decoders(example, dropout), example, dropout)

    def teacher_force(self, decoder_for: DecoderFor, example: Example, dropout: Dropout) -> jax.Array:
        """Returns the logits [A, N, V] that these decoders give for `targets`."""
        dropout_for = dropout.fork()

        def answer_logits(index: jax.Array, target_N: jax.Array) -> jax.Array:
            answer_dropout = dropout_for(index)
            return decoder_for(index, answer_dropout).teacher_force(target_N, answer_dropout)

        return jax.vmap(answer_logits)(jnp.arange(len(example.answers)), self.targets(example))

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        logits_ANV = self.logits(example, Dropout(self.model_config.dropout, key))
        return score_bytes(logits_ANV, self.targets(example))

    def decode(self, example: Example) -> jax.Array:
        decoder = self.decoders(example, NO_DROPOUT)(example.last_answer, NO_DROPOUT)
        prompt = to_tokens([self.prompt(example)])[0]
        return jnp.concatenate([prompt, decoder.generate(self.targets(example).shape[1])])

    def cell_probabilities(self, decoder_for: DecoderFor, example: Example) -> jax.Array:
        """Returns, for each cell of the board, the probability that the answer to a position question names it."""
        decoder = decoder_for(jnp.int32(0), NO_DROPOUT)

        def probability(cell: jax.Array) -> jax.Array:
            target_N = position_tokens(cell, example.canvas)[len(self.prompt(example)) :]
            return jnp.exp(-score_bytes(decoder.teacher_force(target_N, NO_DROPOUT), target_N).nll)

        cells = jnp.asarray(cell_grid(example.canvas))
        return jax.vmap(jax.vmap(probability))(cells) * on_board(example.size, example.canvas)


def score_bytes(logits_ANV: jax.Array, targets_AN: jax.Array) -> Score:
    """Scores each answer by its bytes that are not padding."""
    chex.assert_shape(logits_ANV, (*targets_AN.shape, VOCABULARY))
    counted_AN = targets_AN != PAD
    target_logits_AN = jnp.sum(logits_ANV * jax.nn.one_hot(targets_AN, VOCABULARY), -1)
    nll_A = jnp.sum((jax.nn.logsumexp(logits_ANV, -1) - target_logits_AN) * counted_AN, -1)
    correct_A = jnp.all((logits_ANV.argmax(-1) == targets_AN) | ~counted_AN, -1)
    return Score(nll_A, counted_AN.sum(-1), correct_A & counted_AN.any(-1))
