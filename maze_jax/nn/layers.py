"""The layers that the built-in networks share.

Shapes: Q queries, K keys, H heads, E width of a head, D width. Any leading axes are carried along.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import TypeVar

import chex
import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax import platforms
from maze_jax.aliases import Tree
from maze_jax.nn.attention import KVCache, Mask, attend
from maze_jax.nn.positions import Coordinates, rotate, waves

T = TypeVar("T")
# A block's cross-attention to one memory: from the block's activations to what they read.
Read = Callable[[jax.Array], jax.Array]

PAPER_INIT = nnx.initializers.normal(0.02)
_MIN_SIDE_FOR_CUSTOM_GRADIENT = 48
_MANY_ROWS = 128


@dataclasses.dataclass(frozen=True)
class LayerFactory:
    """Makes layers that have one precision and one style of initialisation.

    Attributes:
        dtype: the type of matrix products. Parameters are float32.
        init: the initialiser of kernels.
        heads, mlp_factor: of each Transformer block.
        unit_tables: embeddings start at unit scale, and a tied output layer is scaled down to match.
        mimetic: an attention's keys start as its queries, so that at first similar inputs attend to each other.
        grid: positions are fixed waves of the line and the column, instead of learned vectors.
        rotary: self-attention rotates queries and keys by their line and column.
        column_step: how far apart two columns count, in lines.
        locality: how strongly a rotary attention favours near places at first.
        branch_scale: the factor on the initial last matrix of each self-attention and MLP.
    """

    rngs: nnx.Rngs
    dtype: jnp.dtype
    init: nnx.Initializer = PAPER_INIT
    heads: int = 1
    mlp_factor: int = 4
    unit_tables: bool = False
    mimetic: bool = False
    grid: bool = False
    rotary: bool = False
    column_step: float = 1.0
    locality: float = 0.0
    branch_scale: float = 1.0

    def linear(self, inputs: int, outputs: int, init: nnx.Initializer | None = None) -> nnx.Linear:
        return Linear(inputs, outputs, kernel_init=init or self.init, dtype=self.dtype, rngs=self.rngs)

    def norm(self, width: int) -> nnx.LayerNorm:
        return nnx.LayerNorm(width, epsilon=1e-5, rngs=self.rngs)

    def embed(self, rows: int, width: int, stddev: float | None = None) -> "Embed":
        if stddev is None:
            stddev = 1.0 if self.unit_tables else 0.02
        embedding = jax.random.normal(self.rngs.params(), (rows, width), jnp.float32) * stddev
        if self.grid:  # The waves start with their half of the width to themselves.
            embedding = embedding.at[:, : width // 2].set(0)
        logit_scale = width**-0.5 if self.unit_tables else 1.0
        return Embed(embedding, self.dtype, logit_scale)

    def positions(self, length: int, width: int) -> "Positions":
        embedding = None if self.grid else self.embed(length, width).embedding[...]
        return Positions(embedding, width, self.column_step)

    def blocks(self, count: int, width: int, **options: Tree) -> nnx.List["Block"]:
        """Returns `count` Transformer blocks. `options` are the keyword arguments of `Block`."""
        return nnx.List([Block(self, width, **options) for _ in range(count)])


def gate_logits(count: int, opening: float) -> nnx.List[nnx.Param]:
    """Returns the logits of `count` sigmoid gates, each of which starts at `opening`."""
    logit = math.log(opening / (1 - opening))
    return nnx.List([nnx.Param(jnp.float32(logit)) for _ in range(count)])


class Dropout:
    """Dropout that draws a new key at each use. Without a key it does nothing, and is false."""

    def __init__(self, rate: float = 0.0, key: jax.Array | None = None) -> None:
        self._rate = rate
        self._key = key if rate else None

    def __bool__(self) -> bool:
        return self._key is not None

    def __call__(self, x: jax.Array) -> jax.Array:
        if self._key is None:
            return x
        self._key, key = jax.random.split(self._key)
        keep = jax.random.bernoulli(key, 1 - self._rate, x.shape)
        return jnp.where(keep, x / (1 - self._rate), 0)

    def fork(self) -> Callable[[jax.Array], "Dropout"]:
        """Returns a function from an index to an independent Dropout, for use inside a scan or a map."""
        if self._key is None:
            return lambda index: self
        self._key, key = jax.random.split(self._key)
        return lambda index: Dropout(self._rate, jax.random.fold_in(key, index))


NO_DROPOUT = Dropout()


class Linear(nnx.Linear):
    """Flax's linear layer, computed in the way that is fastest on this kind of device."""

    def __call__(self, inputs: jax.Array, out_sharding: None = None) -> jax.Array:
        assert self.bias is not None
        inputs = inputs.astype(self.dtype)
        return affine(inputs, self.kernel[...].astype(self.dtype), self.bias[...].astype(self.dtype))


class Embed(nnx.Module):
    """An embedding table. An index past its end, as padding may have, takes the last row."""

    def __init__(self, embedding: jax.Array, dtype: jnp.dtype, logit_scale: float = 1.0) -> None:
        self.embedding = nnx.Param(embedding)
        self.dtype = dtype
        self.logit_scale = logit_scale

    def __call__(self, index: jax.Array) -> jax.Array:
        return jnp.take(self.embedding[...], index, axis=0, mode="clip")

    def first(self, rows: int) -> jax.Array:
        """Returns the first rows of the table."""
        return self.embedding[...][:rows]

    def logits(self, x: jax.Array, rows: int) -> jax.Array:
        """Applies the first rows of the table as a tied output layer."""
        x = (x * self.logit_scale).astype(self.dtype)
        return (x @ self.first(rows).astype(self.dtype).T).astype(jnp.float32)


class Positions(nnx.Module):
    """Position embeddings: a learned vector for each index or, without a table, waves of the coordinates."""

    def __init__(self, embedding: jax.Array | None, width: int, column_step: float) -> None:
        self.embedding = None if embedding is None else nnx.Param(embedding)
        self.width = width
        self.column_step = column_step

    def __call__(self, coordinates: Coordinates, index: jax.Array | None = None) -> jax.Array:
        """Returns an embedding for each byte. Without `index`, the bytes are the first of the text."""
        chex.assert_shape(coordinates, (None, 2))
        if self.embedding is None:
            return waves(coordinates, self.width, self.column_step)
        if index is None:
            return self.embedding[...][: len(coordinates)]
        return jnp.take(self.embedding[...], index, axis=0, mode="clip")


class Attention(nnx.Module):
    """Multi-head attention to a source, whose keys and values the caller projects with `keys`."""

    def __init__(
        self, factory: LayerFactory, width: int, source_width: int, init: nnx.Initializer | None = None
    ) -> None:
        self.heads = factory.heads
        self.rotary = factory.rotary
        self.column_step = factory.column_step
        self.query = factory.linear(width, width, init)
        self.key_value = factory.linear(source_width, 2 * width, init)
        self.out = factory.linear(width, width)
        if factory.mimetic and source_width == width:
            self.key_value.kernel[...] = self.key_value.kernel[...].at[:, :width].set(self.query.kernel[...])

    def prefer_neighbours(self, locality: float) -> None:
        """Gives queries and keys one bias. Once rotated, it adds `locality * cos(angle)` to a score for each wave."""
        assert self.query.bias is not None and self.key_value.bias is not None
        width = self.out.in_features
        bias = jnp.full(width, math.sqrt(locality * math.sqrt(width // self.heads) / 2))
        self.query.bias[...] = bias
        self.key_value.bias[...] = jnp.pad(bias, (0, width))

    def keys(self, source_KD: jax.Array, coordinates: Coordinates | None = None) -> KVCache:
        """Projects a source to its keys and values."""
        keys, values = map(self._split_heads, jnp.split(self.key_value(source_KD), 2, -1))
        return KVCache(self._rotate(keys, coordinates), values)

    def empty_cache(self, *shape: int) -> KVCache:
        """Returns a cache of zeros. The last number of `shape` is its length."""
        zeros = self._split_heads(jnp.zeros((*shape, self.out.in_features), self.out.dtype))
        return KVCache(zeros, zeros)

    def __call__(
        self, x_QD: jax.Array, source: KVCache, mask_QK: Mask, dropout: Dropout, coordinates: Coordinates | None = None
    ) -> jax.Array:
        queries_HQE = self._rotate(self._split_heads(self.query(x_QD)), coordinates)
        mixed_HQE = attend(queries_HQE * queries_HQE.shape[-1] ** -0.5, source, mask_QK, dropout)
        return self.out(mixed_HQE.swapaxes(-2, -3).reshape(x_QD.shape))

    def _rotate(self, x_HKE: jax.Array, coordinates: Coordinates | None) -> jax.Array:
        if not self.rotary or coordinates is None:
            return x_HKE
        return rotate(x_HKE, coordinates, self.column_step)

    def _split_heads(self, x_KD: jax.Array) -> jax.Array:
        return x_KD.reshape(*x_KD.shape[:-1], self.heads, -1).swapaxes(-2, -3)


class Block(nnx.Module):
    """A pre-norm Transformer block: self-attention, then cross-attention if it has a `memory_width`, then an MLP.

    The caller projects the keys, so that it can cache them, extend them, or ask for only some of the outputs.
    """

    def __init__(
        self,
        factory: LayerFactory,
        width: int,
        *,
        memory_width: int = 0,
        drops_attention_output: bool = False,
        attention_init: nnx.Initializer | None = None,
    ) -> None:
        self.drops_attention_output = drops_attention_output
        self.attention_norm = factory.norm(width)
        self.attention = Attention(factory, width, width, attention_init)
        if memory_width:
            self.cross_norm = factory.norm(width)
            self.cross = Attention(factory, width, memory_width)
        self.mlp_norm = factory.norm(width)
        self.up = factory.linear(width, factory.mlp_factor * width)
        self.down = factory.linear(factory.mlp_factor * width, width)

        if factory.locality:
            self.attention.prefer_neighbours(factory.locality)
        if factory.branch_scale != 1:
            self.attention.out.kernel[...] *= factory.branch_scale
            self.down.kernel[...] *= factory.branch_scale

    def __call__(
        self,
        x_QD: jax.Array,
        keys: KVCache,
        mask_QK: Mask,
        dropout: Dropout,
        read: Read | None = None,
        coordinates: Coordinates | None = None,
    ) -> jax.Array:
        output_dropout = dropout if self.drops_attention_output else NO_DROPOUT
        x_QD += output_dropout(self.attention(self.attention_norm(x_QD), keys, mask_QK, dropout, coordinates))
        if read:
            x_QD += output_dropout(read(self.cross_norm(x_QD)))
        hidden = gelu(self.up(self.mlp_norm(x_QD)))
        return x_QD + dropout(self.down(hidden))

    def keys(self, x_KD: jax.Array, coordinates: Coordinates | None = None) -> KVCache:
        """Returns the keys and values of the self-attention."""
        return self.attention.keys(self.attention_norm(x_KD), coordinates)

    def reader(
        self, memory_KD: jax.Array, dropout: Dropout, mask_QK: Mask = None, gate: jax.Array | float = 1.0
    ) -> Read:
        """Returns the cross-attention to a memory, whose keys are projected once."""
        keys = self.cross.keys(memory_KD)
        return lambda x_QD: gate * self.cross(x_QD, keys, mask_QK, dropout)

    def with_norms_folded(self) -> "Block":
        """Returns the same function, with the scales and biases of two norms moved into the layers after them.

        In a block that is applied many times, their gradients are then summed once, and not at every use.
        """
        block = nnx.clone(self)
        _fold_norm(block.attention_norm, block.attention.query, block.attention.key_value)
        _fold_norm(block.mlp_norm, block.up)
        return block


def _fold_norm(norm: nnx.LayerNorm, *layers: nnx.Linear) -> None:
    assert norm.scale is not None and norm.bias is not None
    scale = norm.scale[...]
    bias = norm.bias[...]
    for layer in layers:
        assert layer.bias is not None
        layer.bias[...] += jnp.sum(bias[:, None] * layer.kernel[...], 0)
        layer.kernel[...] *= scale[:, None]
    norm.scale[...] = jnp.ones_like(scale)
    norm.bias[...] = jnp.zeros_like(bias)


def scan(update: Callable, carry: T, steps: object, *, remat: bool, unroll: int = 1) -> tuple[T, Tree]:
    """Calls `jax.lax.scan`. With `remat`, the backward pass computes each step again instead of keeping it."""
    if remat:
        return jax.lax.scan(jax.checkpoint(update, prevent_cse=False), carry, steps)
    return jax.lax.scan(update, carry, steps, unroll=unroll)


# The rest of this file is for speed: the gradients that JAX derives for these two operations are slow.


def affine(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """Returns `x @ kernel + bias`."""
    if platforms.choices().saves_launches:
        return _affine_in_one_product(x, kernel, bias)
    # The custom gradient is computed for each example separately, which pays off only if an example has enough rows.
    side = min(kernel.shape)
    rows = math.prod(x.shape[:-1])
    if side >= _MIN_SIDE_FOR_CUSTOM_GRADIENT and rows >= min(side, _MANY_ROWS):
        return _affine_for_cpu(x, kernel, bias)
    return x @ kernel + bias


def _affine_in_one_product(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """Appends the bias to the kernel as a row, so that its gradient needs no sum of its own."""
    added = 8 - len(kernel) % 8  # Tensor cores take rows in eights.
    with_ones = jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, added)], constant_values=1)
    bias_rows = jnp.pad(bias[None], ((0, added - 1), (0, 0)))
    return with_ones @ jnp.concatenate([kernel, bias_rows])


@jax.custom_vjp
def _affine_for_cpu(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    return x @ kernel + bias


def _affine_forward(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return x @ kernel + bias, (x, kernel)


def _affine_backward(residuals: tuple[jax.Array, jax.Array], grad: jax.Array) -> tuple[jax.Array, ...]:
    """Shapes: N rows, I inputs, O outputs."""
    x, kernel = residuals
    x_NI = x.reshape(-1, x.shape[-1])
    grad_NO = grad.reshape(-1, grad.shape[-1])
    # XLA's fast kernel takes no transposed left operand, so the narrower one is transposed beforehand.
    barrier = jax.lax.optimization_barrier
    if kernel.shape[0] <= kernel.shape[1]:
        kernel_grad = barrier(x_NI.T) @ grad_NO
    else:
        kernel_grad = barrier(barrier(grad_NO.T) @ x_NI).T
    # XLA would turn a product with a single row of ones into a slow sum.
    bias_grad = (jnp.ones((2, len(grad_NO)), grad.dtype) @ grad_NO)[0]
    return grad @ kernel.T, kernel_grad, bias_grad


_affine_for_cpu.defvjp(_affine_forward, _affine_backward)


@jax.custom_jvp
def gelu(x: jax.Array) -> jax.Array:
    """Returns the exact GELU. `jax.nn.gelu` goes through erfc, which is several times slower on a CPU."""
    return x * _normal_cdf(x)


def _normal_cdf(x: jax.Array) -> jax.Array:
    return 0.5 * (1 + jax.lax.erf(x * math.sqrt(0.5)))


def _gelu_tangent(tangent: jax.Array, output: jax.Array, x: jax.Array) -> jax.Array:
    """With this rule, the backward pass keeps one array as wide as the MLP, instead of three."""
    return tangent * (_normal_cdf(x) + x * jnp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi))


gelu.defjvps(_gelu_tangent)
