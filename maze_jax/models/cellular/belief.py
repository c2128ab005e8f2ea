"""Moving a probability over the cells of a board.

Shapes: H by W cells; K = 2 * reach + 1 offsets along an axis; M transitions; J width of a jump's query.
A transition is an offset to a nearby cell or, last, a jump to wherever on the board its query points.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.maze import cell_grid

_QUERIES_AT_ONCE = 256


class Jumps(NamedTuple):
    """Where a jump from each cell wants to go, and what each cell offers."""

    queries_JHW: jax.Array
    keys_JHW: jax.Array

    def landing(self, query_J: jax.Array, board_HW: jax.Array) -> jax.Array:
        return jax.nn.softmax(jnp.sum(query_J[:, None, None] * self.keys_JHW, 0), (0, 1), where=board_HW)


def spread(
    belief_HW: jax.Array, transition_probs_MHW: jax.Array, jumps: Jumps | None, board_HW: jax.Array
) -> jax.Array:
    """The next belief, when each cell sends its share along its transitions. What leaves the board is lost."""
    side, sent = math.isqrt(len(transition_probs_MHW)), transition_probs_MHW * belief_HW
    by_offset = sent[: side * side].reshape(side, side, *belief_HW.shape)
    arrived = _add_shifted(_add_shifted(by_offset.swapaxes(0, 1), -1), -2) * board_HW
    if jumps is None:
        return arrived
    # All that jumps shares one mean query, which keeps the cost linear in the cells. From one cell it is exact.
    jumping = sent[-1].sum()
    return arrived + jumping * jumps.landing(jnp.sum(sent[-1] * jumps.queries_JHW, (1, 2)) / (jumping + 1e-9), board_HW)


def likeliest(transition_probs_MHW: jax.Array, jumps: Jumps | None, board_HW: jax.Array) -> jax.Array:
    """For each cell, the flat index of the cell of the board that its likeliest transition leads to."""
    (height, width), side = board_HW.shape, math.isqrt(len(transition_probs_MHW))
    offsets = cell_grid((side, side)).reshape(-1, 1, 1, 2) - side // 2
    rows, columns = np.moveaxis(cell_grid((height, width)) + offsets, -1, 0)
    on_canvas = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    targets = jnp.asarray(np.where(on_canvas, rows * width + columns, 0))
    shares = jnp.where(on_canvas & board_HW.ravel()[targets], transition_probs_MHW[: side * side], -1)
    near = jnp.take_along_axis(targets, shares.argmax(0)[None], 0).ravel()
    if jumps is None:
        return near
    queries = jumps.queries_JHW.reshape(-1, height * width).T
    far = jax.lax.map(lambda query: jumps.landing(query, board_HW).argmax(), queries, batch_size=_QUERIES_AT_ONCE)
    return jnp.where((transition_probs_MHW[-1] > shares.max(0)).ravel(), far, near)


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
