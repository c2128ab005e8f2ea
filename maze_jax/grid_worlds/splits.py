"""Training, validation and test boards, disjoint by layout.

Stored runs rely on this hash: another would move their training layouts into the test split.
"""

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.splits import SPLIT_OF_BUCKET, scramble


def layout_hash(grid_HW: jax.Array, symbols: str, layout: str = "") -> jax.Array:
    """Returns a 32-bit hash of where the `layout` symbols are, or of the whole grid if there are none.

    It hashes the characters and not their indices, so the order of `symbols` plays no part.
    """
    codes = np.array([ord(symbol) if symbol in (layout or symbols) else 0 for symbol in symbols], np.uint32)
    rows, columns = np.indices(grid_HW.shape, np.uint32)
    places = scramble(jnp.asarray(rows << 16 | columns))
    return scramble(jnp.sum(scramble(places + jnp.asarray(codes)[grid_HW]), dtype=jnp.uint32))


def split_of_grid(grid_HW: jax.Array, symbols: str, layout: str = "") -> jax.Array:
    """Returns the `Split` of a first grid: 80% of layouts are for training, and 10% each for validation and testing."""
    return jnp.asarray(SPLIT_OF_BUCKET)[layout_hash(grid_HW, symbols, layout) % len(SPLIT_OF_BUCKET)]
