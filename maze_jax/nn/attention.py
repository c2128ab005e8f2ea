"""The arithmetic of attention, with its masks and caches.

Shapes: B rows, Q queries, K keys, H heads, E width of a head. Where queries have more heads than keys, they have N.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax import platforms
from maze_jax.trees import Array

LONG_SEQUENCE = 1024  # Queries. With fewer, the scores are small beside the other activations.
MASKED_SCORE = -1e30

_QUERIES_PER_BLOCK = 256
_QUERIES_PER_STAIR = 64
_MAX_STAIRS = 3  # Each stair is compiled and launched separately.
_MIN_LENGTH_FOR_CUSTOM_GRADIENT = 48
_MAX_SCORES_IN_SMALL_PRODUCT = 16
_MAX_CUDNN_HEAD_WIDTH = 128


class KVCache(NamedTuple):
    """Projected keys and values, each [..., K, E]."""

    keys: jax.Array
    values: jax.Array

    def then(self, later: "KVCache") -> "KVCache":
        """Returns this cache with another appended."""
        return jax.tree.map(lambda old, new: jnp.concatenate([old, new], -2), self, later)

    def written(self, entries: "KVCache", slot: jax.Array | int) -> "KVCache":
        """Returns this cache with `entries` written from `slot` on."""
        return jax.tree.map(lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, slot, -2), self, entries)


class Staircase(NamedTuple):
    """A mask with a static bound for each query: it sees no key beyond the first `reach_Q`."""

    visible_QK: Array
    reach_Q: np.ndarray


Mask = jax.Array | np.ndarray | Staircase | None


def staircase(reach_Q: np.ndarray, keys: int) -> Staircase:
    """Returns the mask in which each query sees exactly its first `reach_Q` keys."""
    return Staircase(jnp.arange(keys) < jnp.asarray(reach_Q)[:, None], reach_Q)


def causal(length: int) -> Staircase:
    return staircase(np.arange(length) + 1, length)


def attend(queries: jax.Array, source: KVCache, mask: Mask, dropout: Any) -> jax.Array:
    """Returns the values [..., H, Q, E] that scaled queries mix, by the method that suits their size and the device.

    `dropout` is a `layers.Dropout`, which is false if it drops nothing.
    """
    query_count = queries.shape[-2]
    key_count = source.keys.shape[-2]
    uses_custom_gradients = platforms.choices().own_gradients
    visible = mask.visible_QK if isinstance(mask, Staircase) else mask

    is_one_sequence = queries.ndim == 3 and (visible is None or jnp.ndim(visible) <= 2)
    if query_count >= LONG_SEQUENCE and is_one_sequence and not dropout and not uses_custom_gradients:
        visible_1QK = jnp.broadcast_to(True if visible is None else visible, (1, query_count, key_count))
        queries, keys, values = (x.astype(queries.dtype).swapaxes(0, 1)[None] for x in (queries, *source))
        return blockwise_attention(queries, keys, values, visible_1QK)[0].swapaxes(0, 1)
    if isinstance(mask, Staircase):
        return _attend_in_stairs(queries, source, mask, dropout)

    bias_QK = None if mask is None else jnp.where(mask, 0, jnp.float32(MASKED_SCORE))
    is_large = min(query_count, key_count) >= _MIN_LENGTH_FOR_CUSTOM_GRADIENT
    if is_large and uses_custom_gradients and not dropout and queries.dtype == jnp.float32:
        bias_KQ = None if bias_QK is None else jnp.atleast_2d(bias_QK).T
        return attention_for_cpu(queries, source.keys, source.values, bias_KQ)

    product = _small_product if query_count * key_count <= _MAX_SCORES_IN_SMALL_PRODUCT else jnp.matmul
    scores = product(queries, source.keys.swapaxes(-1, -2)).astype(jnp.float32)
    if bias_QK is not None:
        scores += bias_QK
    # This softmax divides the few mixed values instead of the many weights.
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    mixed = product(dropout(weights).astype(source.values.dtype), source.values)
    return mixed / weights.sum(-1, keepdims=True)


def _attend_in_stairs(queries: jax.Array, source: KVCache, mask: Staircase, dropout: Any) -> jax.Array:
    """Takes the queries in a few groups, each without the keys that none of its queries sees."""
    count = len(mask.reach_Q)
    if platforms.choices().saves_launches and count < LONG_SEQUENCE:
        stairs = 1
    else:
        stairs = min(max(count // _QUERIES_PER_STAIR, 1), _MAX_STAIRS)
    parts = []
    for begin, end in itertools.pairwise(count * stair // stairs for stair in range(stairs + 1)):
        reach = int(mask.reach_Q[begin:end].max())
        seen = KVCache(source.keys[..., :reach, :], source.values[..., :reach, :])
        parts.append(attend(queries[..., begin:end, :], seen, mask.visible_QK[begin:end, :reach], dropout))
    return jnp.concatenate(parts, -2)


def _small_product(left: jax.Array, right: jax.Array) -> jax.Array:
    """Multiplies matrices in one fused sum, which costs less than a kernel for each of many tiny matrices."""
    return jnp.sum(left[..., None] * right[..., None, :, :], -2)


# Long sequences, whose whole matrix of scores would not fit in memory.


def blockwise_attention(
    queries_BQNE: jax.Array, keys_BKHE: jax.Array, values_BKHE: jax.Array, visible_BQK: jax.Array
) -> jax.Array:
    """Returns the values [B, Q, N, E] that scaled queries mix, computed for one block of queries at a time."""
    rows, count, _, width = queries_BQNE.shape

    @jax.checkpoint
    def attend_block(block: tuple[jax.Array, jax.Array]) -> jax.Array:
        # `jax.nn.dot_product_attention` would ask for a bfloat16 algorithm that older GPUs lack.
        queries, visible = block
        grouped = queries.reshape(*queries.shape[:2], keys_BKHE.shape[2], -1, width)
        scores = jnp.einsum("bqhge,bkhe->bhgqk", grouped, keys_BKHE, preferred_element_type=jnp.float32)
        weights = jax.nn.softmax(jnp.where(visible[:, None, None], scores, MASKED_SCORE)).astype(values_BKHE.dtype)
        return jnp.einsum("bhgqk,bkhe->bqhge", weights, values_BKHE).reshape(queries.shape)

    def split_into_blocks(x: jax.Array) -> jax.Array:
        padding = [(0, 0)] * x.ndim
        padding[1] = (0, -count % _QUERIES_PER_BLOCK)
        return jnp.pad(x, padding).reshape(len(x), -1, _QUERIES_PER_BLOCK, *x.shape[2:]).swapaxes(0, 1)

    mixed = jax.lax.map(attend_block, (split_into_blocks(queries_BQNE), split_into_blocks(visible_BQK)))
    return mixed.swapaxes(0, 1).reshape(rows, -1, *mixed.shape[3:])[:, :count]


def long_causal_attention(
    queries_BQNE: jax.Array, keys_BKHE: jax.Array, values_BKHE: jax.Array, visible_BK: jax.Array
) -> jax.Array:
    """Returns the values [B, Q, N, E] that the scaled queries of the last Q tokens mix.

    `visible_BK` is false for padding. The result at a token that is padding has no meaning.
    """
    _, count, _, width = queries_BQNE.shape
    length = keys_BKHE.shape[1]
    earlier = length - count
    suits_cudnn = queries_BQNE.dtype == jnp.bfloat16 and width % 8 == 0 and width <= _MAX_CUDNN_HEAD_WIDTH
    if not (suits_cudnn and platforms.choices().has_cudnn):
        is_past_QK = jnp.arange(length) <= jnp.arange(earlier, length)[:, None]
        visible_BQK = visible_BK[:, None] & is_past_QK
        return blockwise_attention(queries_BQNE, keys_BKHE, values_BKHE, visible_BQK)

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


# Attention with a custom gradient, because the one that JAX derives is slow on a CPU.


@jax.custom_vjp
def attention_for_cpu(
    queries_QE: jax.Array, keys_KE: jax.Array, values_KE: jax.Array, bias_KQ: jax.Array | None
) -> jax.Array:
    """Returns the values that scaled queries mix. The bias is a constant, and gets no gradient."""
    return _attention_forward(queries_QE, keys_KE, values_KE, bias_KQ)[0]


def _attention_forward(
    queries_QE: jax.Array, keys_KE: jax.Array, values_KE: jax.Array, bias_KQ: jax.Array | None
) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    # With the scores laid out keys by queries, no product transposes them, and their maximum runs over whole rows.
    scores_KQ = keys_KE @ _transposed(queries_QE)
    if bias_KQ is not None:
        scores_KQ += bias_KQ
    weights_KQ = jnp.exp(scores_KQ - scores_KQ.max(-2, keepdims=True))
    # A column of ones makes the same product sum the weights.
    with_ones = jnp.concatenate([values_KE, jnp.ones_like(values_KE[..., :1])], -1)
    sums = _transposed_product(with_ones, weights_KQ)
    mixed_QE = sums[..., :-1] / sums[..., -1:]
    return mixed_QE, (queries_QE, keys_KE, values_KE, weights_KQ, sums[..., -1:], mixed_QE)


def _attention_backward(residuals: tuple[jax.Array, ...], grad_QE: jax.Array) -> tuple[jax.Array | None, ...]:
    queries_QE, keys_KE, values_KE, weights_KQ, totals_Q1, mixed_QE = residuals
    grad_QE /= totals_Q1
    weights_grad_KQ = values_KE @ _transposed(grad_QE)
    scores_grad_KQ = weights_KQ * (weights_grad_KQ - jnp.sum(grad_QE * mixed_QE, -1)[..., None, :])
    queries_grad = _transposed_product(keys_KE, scores_grad_KQ)
    keys_grad = scores_grad_KQ @ queries_QE
    values_grad = weights_KQ @ grad_QE
    return queries_grad, keys_grad, values_grad, None


attention_for_cpu.defvjp(_attention_forward, _attention_backward)


def _transposed(x: jax.Array) -> jax.Array:
    """Transposes the last two axes. The barrier keeps XLA from folding that into a slower product."""
    return jax.lax.optimization_barrier(x.swapaxes(-1, -2))


def _transposed_product(narrow_KE: jax.Array, wide_KQ: jax.Array) -> jax.Array:
    """Returns `wide.T @ narrow`, without transposing the wide matrix."""
    return jax.lax.optimization_barrier(_transposed(narrow_KE) @ wide_KQ).swapaxes(-1, -2)
