"""Attention over long sequences, without a whole matrix of scores in memory.

Shapes: B rows, Q queries, K keys, N query heads, H key heads, E width of a head.
"""

import jax
import jax.numpy as jnp

LONG = 1024  # Queries. Below it the scores are small beside the other activations.
HIDDEN = -1e30  # The score of a key that is masked.
_QUERIES_A_BLOCK = 256


def fused_attention(
    queries_BQNE: jax.Array, keys_BKHE: jax.Array, values_BKHE: jax.Array, visible_BQK: jax.Array
) -> jax.Array:
    """Returns the values [B, Q, N, E] that scaled queries mix. The queries go in blocks."""
    _, count, _, width = queries_BQNE.shape

    @jax.checkpoint
    def of_block(block: tuple[jax.Array, jax.Array]) -> jax.Array:
        # JAX's own would name an algorithm for bfloat16 that older GPUs lack.
        queries, visible = block
        grouped = queries.reshape(*queries.shape[:2], keys_BKHE.shape[2], -1, width)
        scores = jnp.einsum("bqhge,bkhe->bhgqk", grouped, keys_BKHE, preferred_element_type=jnp.float32)
        weights = jax.nn.softmax(jnp.where(visible[:, None, None], scores, HIDDEN)).astype(values_BKHE.dtype)
        return jnp.einsum("bhgqk,bkhe->bqhge", weights, values_BKHE).reshape(queries.shape)

    def blocks(x: jax.Array) -> jax.Array:
        return _padded(x, _QUERIES_A_BLOCK).reshape(len(x), -1, _QUERIES_A_BLOCK, *x.shape[2:]).swapaxes(0, 1)

    mixed = jax.lax.map(of_block, (blocks(queries_BQNE), blocks(visible_BQK))).swapaxes(0, 1)
    return mixed.reshape(len(mixed), -1, *mixed.shape[3:])[:, :count]


def _padded(x: jax.Array, multiple: int) -> jax.Array:
    return jnp.pad(x, [(0, -size % multiple if axis == 1 else 0) for axis, size in enumerate(x.shape)])
