"""Attention's arithmetic, its masks and its caches. Shapes are those of layers.py."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax import platforms
from maze_jax.nn import fused
from maze_jax.nn.operations import attention_for_cpu
from maze_jax.trees import Array

_QUERIES_A_STAIR, _MAX_STAIRS = 64, 3  # Each stair is compiled, and launched, apart.
_MANY, _FEW = 48, 16  # Queries and keys each; pairs of them.
_WIDEST_IN_CUDNN = 128


class KVCache(NamedTuple):
    """Projected keys and values, each [..., K, E]."""

    keys: jax.Array
    values: jax.Array

    def then(self, later: "KVCache") -> "KVCache":
        return KVCache(*(jnp.concatenate(pair, -2) for pair in zip(self, later, strict=True)))

    def written(self, new: "KVCache", at: jax.Array | int) -> "KVCache":
        """This cache with `new` from slot `at` on."""
        return KVCache(*(jax.lax.dynamic_update_slice_in_dim(a, b, at, -2) for a, b in zip(self, new, strict=True)))


class Staircase(NamedTuple):
    """A mask, with a bound that is known before compiling on how many of the first keys each query sees."""

    visible_QK: Array
    reach_Q: np.ndarray


Mask = jax.Array | np.ndarray | Staircase | None


def staircase(reach_Q: np.ndarray, keys: int) -> Staircase:
    return Staircase(jnp.arange(keys) < jnp.asarray(reach_Q)[:, None], reach_Q)


def causal(length: int) -> Staircase:
    return staircase(np.arange(length) + 1, length)


def attend(queries: jax.Array, source: KVCache, mask: Mask, dropout: Any) -> jax.Array:
    """The values [H, Q, E] that scaled queries mix. A `dropout` that drops nothing is false."""
    sizes = queries.shape[-2], source.keys.shape[-2]
    visible = mask.visible_QK if isinstance(mask, Staircase) else True if mask is None else mask
    is_plain = queries.ndim == 3 and jnp.ndim(visible) <= 2 and not dropout
    if sizes[0] >= fused.LONG and is_plain and not platforms.choices().own_gradients:
        visible_1QK = jnp.broadcast_to(visible, (1, *sizes))
        queries, keys, values = (x.astype(queries.dtype).swapaxes(0, 1)[None] for x in (queries, *source))
        return fused.fused_attention(queries, keys, values, visible_1QK)[0].swapaxes(0, 1)
    if isinstance(mask, Staircase):
        count, parts = len(mask.reach_Q), []
        is_whole = platforms.choices().saves_launches and count < fused.LONG
        stairs = 1 if is_whole else min(max(count // _QUERIES_A_STAIR, 1), _MAX_STAIRS)
        for begin, end in itertools.pairwise(count * stair // stairs for stair in range(stairs + 1)):
            reach = int(mask.reach_Q[begin:end].max())
            seen = KVCache(*(array[..., :reach, :] for array in source))
            parts.append(attend(queries[..., begin:end, :], seen, mask.visible_QK[begin:end, :reach], dropout))
        return jnp.concatenate(parts, -2)
    bias_QK = None if mask is None else jnp.where(mask, 0, jnp.float32(fused.HIDDEN))
    if min(sizes) >= _MANY and not dropout and queries.dtype == jnp.float32 and platforms.choices().own_gradients:
        return attention_for_cpu(queries, *source, None if bias_QK is None else jnp.atleast_2d(bias_QK).T)
    product = _small_product if sizes[0] * sizes[1] <= _FEW else jnp.matmul
    scores = product(queries, source.keys.swapaxes(-1, -2)).astype(jnp.float32)
    if bias_QK is not None:
        scores += bias_QK
    # A softmax that divides the few mixed values instead of the many weights.
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    return product(dropout(weights).astype(source.values.dtype), source.values) / weights.sum(-1, keepdims=True)


def long_causal_attention(
    queries_BQNE: jax.Array, keys_BKHE: jax.Array, values_BKHE: jax.Array, visible_BK: jax.Array
) -> jax.Array:
    """Returns the values [B, Q, N, E] that the scaled queries of the last Q tokens mix.

    `visible_BK` is false for padding. The result at a token that is padding has no meaning.
    """
    _, count, _, width = queries_BQNE.shape
    length = keys_BKHE.shape[1]
    earlier = length - count
    suits_cudnn = queries_BQNE.dtype == jnp.bfloat16 and width % 8 == 0 and width <= _WIDEST_IN_CUDNN
    if not (suits_cudnn and platforms.choices().has_cudnn):
        is_past_QK = jnp.arange(length) <= jnp.arange(earlier, length)[:, None]
        visible_BQK = visible_BK[:, None] & is_past_QK
        return fused.fused_attention(queries_BQNE, keys_BKHE, values_BKHE, visible_BQK)

    # Given a mask, cuDNN skips no block of scores, and JAX has it write the mask's gradient. So each row's padding
    # moves to its end, where causality hides it. `is_causal` pairs query i with key i, so earlier keys get a query.
    order_BK = jnp.argsort(~visible_BK, axis=1, stable=True)
    reorder = jax.vmap(lambda row, order: row.at[order].get(unique_indices=True))
    queries_BKNE = jnp.pad(queries_BQNE, ((0, 0), (earlier, 0), (0, 0), (0, 0)))
    inputs = [reorder(x, order_BK) for x in (queries_BKNE, keys_BKHE, values_BKHE)]
    # JAX refuses cuDNN's gradient at an odd length.
    inputs = [jnp.pad(x, ((0, 0), (0, length % 2), (0, 0), (0, 0))) for x in inputs]
    mixed_BKNE = jax.nn.dot_product_attention(*inputs, scale=1.0, is_causal=True, implementation="cudnn")
    return reorder(mixed_BKNE, jnp.argsort(order_BK, axis=1)[:, earlier:])


def _small_product(left: jax.Array, right: jax.Array) -> jax.Array:
    """A matrix product as one fused sum, where a kernel for each of many tiny matrices would cost more."""
    return jnp.sum(left[..., None] * right[..., None, :, :], -2)
