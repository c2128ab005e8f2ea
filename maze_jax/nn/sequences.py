"""Writing text on the device, as padded rows of tokens."""

import jax
import jax.numpy as jnp
import numpy as np


def digits(number: jax.Array, largest: int, zero: int, pad: int) -> jax.Array:
    """Returns the number's decimal digits as tokens, padded on the left to the width of `largest`."""
    powers = 10 ** np.arange(len(str(largest)), dtype=np.int32)[::-1]
    return jnp.where((number >= powers) | (powers == 1), number // powers % 10 + zero, pad)


def squeeze(padded: jax.Array, length: int, pad: int) -> tuple[jax.Array, jax.Array]:
    """Removes inner padding. Returns the tokens and, for each old index, the new index of the last token up to it."""
    places = jnp.cumsum(padded != pad) - 1
    tokens = jnp.full(length, pad).at[jnp.where(padded != pad, places, length)].set(padded, mode="drop")
    return tokens, places
