"""Moving a probability over the cells of a board.

Shapes: H by W cells; K = 2 * reach + 1 offsets along an axis; J ports; M = K * K + J ways to go.
A way is an offset to a nearby cell, or a port, whose share is spread over the whole board.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.maze import cell_grid


def spread(belief_HW: jax.Array, ways_MHW: jax.Array, ports_JHW: jax.Array) -> jax.Array:
    """The next belief, when each cell sends its share along its ways. What leaves the canvas is lost."""
    height, width = belief_HW.shape
    side = math.isqrt(len(ways_MHW) - len(ports_JHW))
    sent = ways_MHW * belief_HW
    by_row_offset = _add_shifted(sent[: side * side].reshape(side, side, height, width).swapaxes(0, 1), -1)
    arrived = _add_shifted(by_row_offset, -2)
    return arrived + jnp.einsum("j,jhw->hw", sent[side * side :].sum((1, 2)), ports_JHW, precision="highest")


def likeliest(ways_MHW: jax.Array, ports_JHW: jax.Array, board_HW: jax.Array) -> jax.Array:
    """For each cell, the flat index of the cell of the board that gets its largest single share."""
    height, width = board_HW.shape
    side = math.isqrt(len(ways_MHW) - len(ports_JHW))
    offsets = cell_grid((side, side)).reshape(-1, 1, 1, 2) - side // 2
    rows, columns = np.moveaxis(cell_grid((height, width)) + offsets, -1, 0)
    on_canvas = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    near = np.where(on_canvas, rows * width + columns, 0)
    targets, shares = (
        jnp.asarray(near),
        jnp.where(on_canvas & board_HW.ravel()[near], ways_MHW[: len(near)], -1),
    )
    if len(ports_JHW):
        flat = ports_JHW.reshape(len(ports_JHW), -1)
        far = jnp.broadcast_to(flat.argmax(1)[:, None, None], ports_JHW.shape)
        # Ports that lead to the same cell pool their shares.
        pooled = jnp.einsum(
            "jhw,jk->khw", ways_MHW[len(near) :], flat[:, flat.argmax(1)], precision="highest"
        )
        targets, shares = jnp.concatenate([targets, far]), jnp.concatenate([shares, pooled])
    return jnp.take_along_axis(targets, shares.argmax(0)[None], 0).ravel()


def _add_shifted(layers: jax.Array, axis: int) -> jax.Array:
    """The sum over the first axis, with layer k moved by k - reach along `axis`."""
    reach = len(layers) // 2
    total = jnp.zeros(layers.shape[1:], layers.dtype)
    for index, layer in enumerate(jnp.unstack(layers)):
        padding = [(0, 0, 0)] * layer.ndim
        padding[axis] = (index - reach, reach - index, 0)
        if abs(index - reach) < layer.shape[axis]:
            total += jax.lax.pad(layer, 0.0, padding)
    return total
