"""The Transformer layers that every world model shares.

Shapes: Q queries, K keys, H heads, E width of a head, D width. Any leading axes are carried along.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.aliases import Tree
from maze_jax.config.world import WorldConfig
from maze_jax.nn.attention import KVCache, Mask, attend
from maze_jax.nn.operations import affine, gelu
from maze_jax.nn.positions import Coordinates, rotate, waves
from maze_jax.nn.spec import compute_dtype

T = TypeVar("T")
Read = Callable[[jax.Array], jax.Array]

PAPER_INIT = nnx.initializers.normal(0.02)


class Dropout:
    """Dropout that draws a new key at each use. Without a key it does nothing."""

    def __init__(self, rate: float = 0.0, key: jax.Array | None = None) -> None:
        self._rate, self._key = rate, key if rate else None

    def __bool__(self) -> bool:
        return self._key is not None

    def __call__(self, x: jax.Array) -> jax.Array:
        if self._key is None:
            return x
        self._key, key = jax.random.split(self._key)
        return jnp.where(jax.random.bernoulli(key, 1 - self._rate, x.shape), x / (1 - self._rate), 0)

    def fork(self) -> Callable[[jax.Array], "Dropout"]:
        """For use inside a scan or a map: gives an independent Dropout for each index."""
        if self._key is None:
            return lambda index: self
        self._key, key = jax.random.split(self._key)
        return lambda index: Dropout(self._rate, jax.random.fold_in(key, index))


NO_DROPOUT = Dropout()


class _Linear(nnx.Linear):
    def __call__(self, inputs: jax.Array, out_sharding: None = None) -> jax.Array:
        arrays = inputs, self.kernel[...], self.bias[...]  # type: ignore[index]
        return affine(*(array.astype(self.dtype) for array in arrays))


@dataclasses.dataclass(frozen=True)
class LayerFactory:
    """Makes layers with a config's precision and one initialisation.

    Attributes:
        unit_tables: embeddings start at unit scale, and a tied output layer is scaled down to match.
        mimetic: an attention's keys start as its queries, so that at first like attends to like.
        grid, rotary, column_step, locality, branch_scale: as the keys of `config.model`.
    """

    config: WorldConfig
    rngs: nnx.Rngs
    init: nnx.Initializer = PAPER_INIT
    unit_tables: bool = False
    mimetic: bool = False
    grid: bool = False
    rotary: bool = False
    column_step: float = 1.0
    locality: float = 0.0
    branch_scale: float = 1.0

    @classmethod
    def for_transformer(cls, config: WorldConfig, rngs: nnx.Rngs) -> "LayerFactory":
        """With the options that the paper's three models share."""
        model = config.model
        return cls(
            config,
            rngs,
            init=PAPER_INIT if model.init == "paper" else nnx.initializers.lecun_normal(),
            unit_tables=model.init != "paper",
            mimetic=model.init == "mimetic",
            grid=model.positions == "grid",
            rotary=model.rotary,
            column_step=model.column_step,
        )

    def for_the_map(self) -> "LayerFactory":
        """With the initialisation of the blocks that read the map."""
        model = self.config.model
        return dataclasses.replace(self, locality=model.locality * self.rotary, branch_scale=model.branch_scale)

    def linear(self, inputs: int, outputs: int, init: nnx.Initializer | None = None) -> nnx.Linear:
        dtype = compute_dtype(self.config)
        return _Linear(inputs, outputs, kernel_init=init or self.init, dtype=dtype, rngs=self.rngs)

    def norm(self, width: int) -> nnx.LayerNorm:
        return nnx.LayerNorm(width, epsilon=1e-5, rngs=self.rngs)

    def embed(self, rows: int, width: int, deviation: float | None = None) -> "Embed":
        embedding = jax.random.normal(self.rngs.params(), (rows, width), jnp.float32)
        embedding *= deviation or (1.0 if self.unit_tables else 0.02)
        if self.grid:  # The waves start with their half of the width to themselves.
            embedding = embedding.at[:, : width // 2].set(0)
        return Embed(embedding, compute_dtype(self.config), width**-0.5 if self.unit_tables else 1.0)

    def positions(self, length: int, width: int) -> "Positions":
        return Positions(None if self.grid else self.embed(length, width).embedding[...], width, self.column_step)

    def gate(self) -> nnx.Param:
        """The logit of a gate that starts at `gate_init`."""
        opening = self.config.model.gate_init
        return nnx.Param(jnp.float32(math.log(opening / (1 - opening))))


class Embed(nnx.Module):
    """An embedding. Indices of padding may run past its end."""

    def __init__(self, embedding: jax.Array, dtype: jnp.dtype, logit_scale: float = 1.0) -> None:
        self.embedding = nnx.Param(embedding)
        self.dtype, self.logit_scale = dtype, logit_scale

    def __call__(self, index: jax.Array) -> jax.Array:
        return jnp.take(self.embedding[...], index, axis=0, mode="clip")

    def first(self, rows: int) -> jax.Array:
        return self.embedding[...][:rows]

    def logits(self, x: jax.Array, rows: int) -> jax.Array:
        """The tied output layer."""
        x = (x * self.logit_scale).astype(self.dtype)
        return (x @ self.first(rows).astype(self.dtype).T).astype(jnp.float32)


class Positions(nnx.Module):
    """Where each byte of a text is: a learned vector for its index or, without a table, waves of its coordinates."""

    def __init__(self, embedding: jax.Array | None, width: int, column_step: float) -> None:
        self.embedding = None if embedding is None else nnx.Param(embedding)
        self.width, self.column_step = width, column_step

    def __call__(self, coordinates: Coordinates, index: jax.Array | None = None) -> jax.Array:
        """Without `index`, the bytes are the first of the text."""
        if self.embedding is None:
            return waves(coordinates, self.width, self.column_step)
        table = self.embedding[...]
        return table[: len(coordinates)] if index is None else jnp.take(table, index, axis=0, mode="clip")


class Attention(nnx.Module):
    def __init__(
        self, factory: LayerFactory, width: int, source_width: int, init: nnx.Initializer | None = None
    ) -> None:
        self.heads, self.rotary, self.column_step = factory.config.model.heads, factory.rotary, factory.column_step
        self.query = factory.linear(width, width, init)
        self.key_value = factory.linear(source_width, 2 * width, init)
        self.out = factory.linear(width, width)
        if factory.mimetic and source_width == width:
            self.key_value.kernel[...] = self.key_value.kernel[...].at[:, :width].set(self.query.kernel[...])

    def prefer_neighbours(self, locality: float) -> None:
        """Gives queries and keys one bias. Rotated, it adds `locality * cos(angle)` to a score for each wave."""
        width = self.out.in_features
        bias = jnp.full(width, math.sqrt(locality * math.sqrt(width // self.heads) / 2))
        self.query.bias[...], self.key_value.bias[...] = bias, jnp.pad(bias, (0, width))  # type: ignore[index]

    def keys(self, source_KD: jax.Array, at: Coordinates | None = None) -> KVCache:
        keys, values = map(self._split_heads, jnp.split(self.key_value(source_KD), 2, -1))
        return KVCache(self._placed(keys, at), values)

    def empty_cache(self, *shape: int) -> KVCache:
        zeros = self._split_heads(jnp.zeros((*shape, self.out.in_features), self.out.dtype))
        return KVCache(zeros, zeros)

    def __call__(
        self, x_QD: jax.Array, source: KVCache, mask_QK: Mask, dropout: Dropout, at: Coordinates | None = None
    ) -> jax.Array:
        queries = self._placed(self._split_heads(self.query(x_QD)), at)
        mixed = attend(queries * queries.shape[-1] ** -0.5, source, mask_QK, dropout)
        return self.out(mixed.swapaxes(-2, -3).reshape(x_QD.shape))

    def _placed(self, x_HKE: jax.Array, at: Coordinates | None) -> jax.Array:
        return rotate(x_HKE, at, self.column_step) if self.rotary and at is not None else x_HKE

    def _split_heads(self, x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:-1], self.heads, -1).swapaxes(-2, -3)


class Block(nnx.Module):
    """Pre-norm self-attention, then cross-attention if it has a `memory_width`, then an MLP.

    The caller projects the keys, so that it can cache them, extend them, or ask for only some outputs. `at` gives
    the coordinates by which a rotary self-attention turns its keys and queries.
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
        self.up = factory.linear(width, factory.config.model.mlp_factor * width)
        self.down = factory.linear(factory.config.model.mlp_factor * width, width)
        if factory.locality:
            self.attention.prefer_neighbours(factory.locality)
        for branch_end in (self.attention.out, self.down) if factory.branch_scale != 1 else ():
            branch_end.kernel[...] *= factory.branch_scale

    def with_norms_folded(self) -> "Block":
        """The same function, with two norms' scales and biases moved into the layers after them.

        In a block that is applied many times, their gradients are then summed once, and not at every use.
        """
        block = nnx.clone(self)
        attention = block.attention
        for norm, layers in (
            (block.attention_norm, (attention.query, attention.key_value)),
            (block.mlp_norm, (block.up,)),
        ):
            scale, bias = norm.scale[...], norm.bias[...]  # type: ignore[index]
            for layer in layers:
                layer.bias[...] += jnp.sum(bias[:, None] * layer.kernel[...], 0)  # type: ignore[index]
                layer.kernel[...] *= scale[:, None]
            norm.scale[...], norm.bias[...] = jnp.ones_like(scale), jnp.zeros_like(bias)  # type: ignore[index]
        return block

    def keys(self, x_KD: jax.Array, at: Coordinates | None = None) -> KVCache:
        return self.attention.keys(self.attention_norm(x_KD), at)

    def reader(
        self,
        memory_KD: jax.Array,
        dropout: Dropout,
        mask_QK: Mask = None,
        gate: jax.Array | float = 1.0,
    ) -> Read:
        """Cross-attention to a memory, whose keys are projected once."""
        keys = self.cross.keys(memory_KD)
        return lambda x_QD: gate * self.cross(x_QD, keys, mask_QK, dropout)

    def __call__(
        self,
        x_QD: jax.Array,
        keys: KVCache,
        mask_QK: Mask,
        dropout: Dropout,
        read: Read | None = None,
        at: Coordinates | None = None,
    ) -> jax.Array:
        drop_output = dropout if self.drops_attention_output else NO_DROPOUT
        x_QD += drop_output(self.attention(self.attention_norm(x_QD), keys, mask_QK, dropout, at))
        if read:
            x_QD += drop_output(read(self.cross_norm(x_QD)))
        return x_QD + dropout(self.down(gelu(self.up(self.mlp_norm(x_QD)))))


def blocks(factory: LayerFactory, count: int, width: int, **options: object) -> nnx.List[Block]:
    return nnx.List([Block(factory, width, **options) for _ in range(count)])  # type: ignore[arg-type]


def scan(update: Callable, carry: T, steps: object, *, remat: bool, unroll: int = 1) -> tuple[T, Tree]:
    """With `remat`, the backward pass computes each step again instead of keeping its activations."""
    if remat:
        return jax.lax.scan(jax.checkpoint(update, prevent_cse=False), carry, steps)
    return jax.lax.scan(update, carry, steps, unroll=unroll)
