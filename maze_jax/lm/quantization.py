"""A frozen matrix in fewer bits. At 8 and 4, each block of a column has one scale, and each weight an integer."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp

_BLOCK = 32


def names(bits: int) -> tuple[str, ...]:
    return ("kernel",) if bits >= 16 else ("codes", "scales")


def pack(kernel_IO: jax.Array, bits: int) -> dict[str, jax.Array]:
    """Returns the arrays under `names(bits)`.

    Two 4-bit codes share a byte, which NumPy's and Orbax's int4 would not.
    """
    if bits >= 16:
        return {"kernel": kernel_IO.astype(jnp.float32 if bits == 32 else jnp.bfloat16)}
    blocks = jnp.pad(kernel_IO, ((0, -len(kernel_IO) % _BLOCK), (0, 0))).reshape(-1, _BLOCK, kernel_IO.shape[1])
    scales = jnp.abs(blocks).max(1, keepdims=True) / (2 ** (bits - 1) - 1)
    codes = jnp.round(blocks / jnp.maximum(scales, 1e-30)).astype(jnp.int8)
    if bits == 4:
        low, high = jnp.split(codes, 2, 1)
        codes = (high << 4) | (low & 0b1111)
    return {"codes": codes, "scales": scales}


def unpack(held: Mapping[str, jax.Array], inputs: int) -> jax.Array:
    if "kernel" in held:
        return held["kernel"]
    codes = jnp.asarray(held["codes"])
    if codes.shape[1] < _BLOCK:
        # A signed shift to the right restores each half's sign.
        codes = jnp.concatenate([(codes << 4) >> 4, codes >> 4], 1)
    return (codes * held["scales"]).reshape(-1, codes.shape[2])[:inputs]
