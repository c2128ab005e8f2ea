"""Sets of cells as bits, row by row, in uint32 [K]. A board of up to 32 cells is one word."""

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.cells import MOVES

_BITS = np.arange(32, dtype=np.uint32)


def offsets(canvas: tuple[int, int]) -> list[int]:
    """How far each `Action` moves a cell's bit."""
    return (MOVES @ (canvas[1], 1)).tolist()


def pack(mask_HW: jax.Array | np.ndarray) -> jax.Array:
    bits = jnp.pad(jnp.ravel(mask_HW), (0, -mask_HW.size % 32)).reshape(-1, 32).astype(jnp.uint32)
    return jnp.sum(bits << _BITS, 1, dtype=jnp.uint32)


def unpack(words: jax.Array, canvas: tuple[int, int]) -> jax.Array:
    """Zeros and ones, as int32 [H, W]."""
    cells = canvas[0] * canvas[1]
    return (words[:, None] >> _BITS[:cells] & 1).ravel()[:cells].reshape(canvas).astype(jnp.int32)


def single(cell: jax.Array, canvas: tuple[int, int]) -> jax.Array:
    """The set of the one cell with this index."""
    words = np.arange(-(-canvas[0] * canvas[1] // 32))
    return jnp.where(words == cell >> 5, jnp.uint32(1) << (cell & 31).astype(jnp.uint32), 0)


def holds(words: jax.Array, cell: jax.Array) -> jax.Array:
    """Whether the cell with this index is in the set. Off the board, the answer means nothing."""
    word = words[0] if len(words) == 1 else words[cell >> 5]
    return word >> (cell & 31).astype(jnp.uint32) & 1 == 1


def shifted(words: jax.Array, offset: int) -> jax.Array:
    """Each cell's bit, `offset` places on."""
    whole, bits = divmod(offset, 32)

    def moved(by: int) -> jax.Array:
        if abs(by) >= len(words):
            return jnp.zeros_like(words)
        return jax.lax.pad(words, jnp.uint32(0), [(by, -by, 0)])

    return moved(whole) << bits | moved(whole + 1) >> (32 - bits) if bits else moved(whole)
