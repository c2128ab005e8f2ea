"""Whether a generated maze can be won, by the real rules: a blocked player drifts, and a boat's holder never does."""

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env import bitboards
from maze_jax.env.stages.graph import Canvas, reach

# An inventory has one bit for each thing, in the order of `things_5`.
_KEY, _TREASURE, _EXIT_KEY, _BOAT, _GRENADES = (1 << bit for bit in range(5))
_THINGS = np.array([_KEY, _TREASURE, _EXIT_KEY, _BOAT, _GRENADES], np.int32)
_INVENTORIES = 32


def can_be_won(
    moves_4C4: jax.Array, things_5: jax.Array, start: jax.Array, exit_cell: jax.Array, canvas: Canvas
) -> jax.Array:
    """Returns whether some order of fetching the things ends at the exit.

    No thing ever hinders its holder, so it does no harm to ignore those that are picked up on the way.

    Args:
        moves_4C4: the moves with empty hands, with the boat, with grenades, and with both.
        things_5: the cells of the key, the chest, the exit key, the boat and the pack; negative if there is none.
        start: the first cell.
        exit_cell: the cell that has the exit.
        canvas: the shape that the cells are numbered in.
    """
    needed = _KEY | _TREASURE | jnp.where(things_5[2] >= 0, _EXIT_KEY, 0)
    inventories_I = np.arange(_INVENTORIES, dtype=np.int32)
    cells_5K = jax.vmap(lambda cell: bitboards.single(cell, canvas))(things_5)

    def explore(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        """`pending_IK` has the cells on which each inventory is known to arise, and is yet to be searched from."""
        pending_IK, _ = carry
        held = jnp.max(jnp.where(pending_IK.any(1), inventories_I, 0))  # The fullest first, which is nearest to a win.
        reached_K = reach(moves_4C4[held // _BOAT], pending_IK[held], canvas)
        can_take_5 = (held & _THINGS == 0) & ((_THINGS != _TREASURE) | (held & _KEY != 0))
        arises_I5 = can_take_5 & (inventories_I[:, None] == held | _THINGS)
        found_IK = jnp.sum(jnp.where(arises_I5[..., None], cells_5K & reached_K, 0), 1, dtype=jnp.uint32)
        pending_IK = jnp.where(inventories_I[:, None] == held, 0, pending_IK | found_IK)
        return pending_IK, (held & needed == needed) & bitboards.holds(reached_K, exit_cell)

    pending_IK = jnp.where(inventories_I[:, None] == 0, bitboards.single(start, canvas), 0)
    return jax.lax.while_loop(lambda carry: carry[0].any() & ~carry[1], explore, (pending_IK, jnp.bool_(False)))[1]
