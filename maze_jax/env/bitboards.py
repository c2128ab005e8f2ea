"""Sets of cells as bits, row by row, in uint32 [K]. A board of up to 32 cells is one word."""

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.cells import MOVES

_BITS = np.arange(32, dtype=np.uint32)
# A cell's index is its word's index, followed by five bits for its place in that word.
_WORD_SHIFT = 5
_BIT_MASK = 31


def offsets(canvas: tuple[int, int]) -> list[int]:
    """Returns how far each `Action` moves a cell's bit."""
    return (MOVES @ (canvas[1], 1)).tolist()


def pack(mask_HW: jax.Array | np.ndarray) -> jax.Array:
    bits = jnp.pad(jnp.ravel(mask_HW), (0, -mask_HW.size % 32)).reshape(-1, 32).astype(jnp.uint32)
    return jnp.sum(bits << _BITS, 1, dtype=jnp.uint32)


def unpack(words: jax.Array, canvas: tuple[int, int]) -> jax.Array:
    """Returns zeros and ones, as int32 [H, W]."""
    cells = canvas[0] * canvas[1]
    bits = (words[:, None] >> _BITS[:cells]) & 1
    return bits.ravel()[:cells].reshape(canvas).astype(jnp.int32)


def single(cell: jax.Array, canvas: tuple[int, int]) -> jax.Array:
    """Returns the set of the one cell with this index."""
    words = np.arange(-(-canvas[0] * canvas[1] // 32))
    return jnp.where(words == cell >> _WORD_SHIFT, jnp.uint32(1) << (cell & _BIT_MASK).astype(jnp.uint32), 0)


def holds(words: jax.Array, cell: jax.Array) -> jax.Array:
    """Returns whether the cell with this index is in the set. Off the board, the answer means nothing."""
    word = words[0] if len(words) == 1 else words[cell >> _WORD_SHIFT]
    place = (cell & _BIT_MASK).astype(jnp.uint32)
    return (word >> place) & 1 == 1


def shifted(words: jax.Array, offset: int) -> jax.Array:
    """Returns the set with each cell's bit moved on by `offset` places."""
    whole, bits = divmod(offset, 32)

    def moved(by: int) -> jax.Array:
        if abs(by) >= len(words):
            return jnp.zeros_like(words)
        return jax.lax.pad(words, jnp.uint32(0), [(by, -by, 0)])

    if not bits:
        return moved(whole)
    return (moved(whole) << bits) | (moved(whole + 1) >> (32 - bits))
