"""Position embeddings that know a character's line and column. Shapes: L characters, D width, E width of a head.

A `column_step` is how far apart two columns count, in lines.
"""

import jax
import jax.numpy as jnp
import numpy as np

Coordinates = jax.Array | np.ndarray  # int32 [L, 2]: the line and the column of each character.

_SHORTEST_PERIOD = 4


def waves(coordinates: Coordinates, width: int, column_step: float = 1.0) -> jax.Array:
    """Returns sines and cosines [L, D] of the line and the column. They fill half the width, at mean square 1."""
    angles = _angles(coordinates, width // 8, 64, column_step)
    filled = 2**0.5 * jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)
    return jnp.pad(filled, ((0, 0), (0, width - filled.shape[-1])))


def rotate(x_HLE: jax.Array, coordinates: Coordinates, column_step: float = 1.0) -> jax.Array:
    """Applies rotary positions on two axes, so that the product of a query and a key depends on their offset."""
    angles = _angles(coordinates, x_HLE.shape[-1] // 4, 32, column_step)
    cosines = jnp.concatenate([jnp.cos(angles)] * 2, -1).astype(x_HLE.dtype)
    sines = jnp.concatenate([jnp.sin(angles)] * 2, -1).astype(x_HLE.dtype)
    # A product with a constant matrix swaps the halves faster than slicing does, above all in the gradient.
    quarter_turn = np.kron([[0, 1], [-1, 0]], np.eye(x_HLE.shape[-1] // 2))
    return x_HLE * cosines + x_HLE @ jnp.asarray(quarter_turn, x_HLE.dtype) * sines


def _angles(coordinates: Coordinates, periods: int, longest_period: int, column_step: float) -> jax.Array:
    """Returns each character's angles [L, 2 * periods]: first those of its line, then those of its column."""
    frequencies = np.outer([1, column_step], 2 * np.pi / np.geomspace(_SHORTEST_PERIOD, longest_period, periods))
    angles = jnp.asarray(coordinates, jnp.float32)[..., None] * frequencies.astype(np.float32)
    return angles.reshape(len(coordinates), -1)
