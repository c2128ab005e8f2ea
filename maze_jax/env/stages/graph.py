"""A maze under construction as a table of moves, and what can be reached in it.

Shapes: C cells of the canvas, numbered row by row; K words of a bitboard. `moves_C4` is the cell on which each action
ends. XLA's CPU backend compiles a loop to machine code only if its body touches little memory, and otherwise runs it
operation by operation, some fifty times slower. So the inner loops here handle one cell at a time.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env import bitboards
from maze_jax.env.cells import MOVES, Tile, is_arrow
from maze_jax.env.maze import cell_grid
from maze_jax.env.paths import until_settled

Canvas = tuple[int, int]


def cells_beyond(canvas: Canvas) -> np.ndarray:
    """Returns the neighbour [C, 4] on each side of each cell. At the canvas's edge it is the cell itself."""
    beyond = np.clip(cell_grid(canvas)[:, :, None] + MOVES, 0, np.subtract(canvas, 1))
    return (beyond @ (canvas[1], 1)).reshape(-1, 4).astype(np.int32)


def downstream(tiles_C: jax.Array, canvas: Canvas) -> jax.Array:
    """Returns the next cell of each river cell. A mouth, like land, is its own."""
    offset_C = jnp.asarray(bitboards.offsets(canvas))[(tiles_C - int(Tile.RIVER)) % 4]
    return jnp.arange(len(tiles_C)) + jnp.where(is_arrow(tiles_C), offset_C, 0)


def plain_moves(open_C4: jax.Array, ends_C: jax.Array, canvas: Canvas) -> jax.Array:
    """Returns the generator's moves, in which a blocked player stays. `ends_C` is where entering each cell ends."""
    return jnp.where(open_C4, ends_C[cells_beyond(canvas)], jnp.arange(len(ends_C))[:, None])


def read(array: jax.Array, index: jax.Array) -> jax.Array:
    """Returns `array[index]`, without the handling of negative indices that would slow an inner loop."""
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def reach(moves_C4: jax.Array, seeds_K: jax.Array, canvas: Canvas, goal: jax.Array | None = None) -> jax.Array:
    """Returns the bitboard of cells that can be reached from the seeds. With a goal, the search stops on finding it."""

    def unfinished(search: jax.Array) -> jax.Array:
        seen_K, expanded_K = search
        more = jnp.any(seen_K != expanded_K)
        return more if goal is None else more & ~bitboards.holds(seen_K, goal)

    def expand(search: jax.Array) -> jax.Array:
        seen_K, expanded_K = search
        cell = _first(seen_K & ~expanded_K)
        for after in read(moves_C4, cell):
            seen_K |= bitboards.single(after, canvas)
        return jnp.stack([seen_K, expanded_K | bitboards.single(cell, canvas)])

    return jax.lax.while_loop(unfinished, expand, jnp.stack([seeds_K, jnp.zeros_like(seeds_K)]))[0]


def reaches(moves_C4: jax.Array, cell: jax.Array, goal: jax.Array, canvas: Canvas) -> jax.Array:
    return bitboards.holds(reach(moves_C4, bitboards.single(cell, canvas), canvas, goal), goal)


def reachable(moves_C4: jax.Array, start: jax.Array, canvas: Canvas) -> jax.Array:
    """Returns a mask [C] of the cells that can be reached from the start."""
    return bitboards.unpack(reach(moves_C4, bitboards.single(start, canvas), canvas), canvas).ravel() == 1


def has_no_trap(moves_C4: jax.Array, start: jax.Array, canvas: Canvas) -> jax.Array:
    """Returns whether every cell that can be reached from the start leads back to it."""
    at_start_C = jnp.arange(len(moves_C4)) == start
    returns_C = until_settled(lambda known_C: known_C | known_C[moves_C4].any(1), at_start_C)
    return jnp.all(returns_C | ~reachable(moves_C4, start, canvas))


def choose(uniform: jax.Array, weights: jax.Array) -> jax.Array:
    """Returns an index with a chance in proportion to its weight, given a uniform draw from [0, 1)."""
    totals = jnp.cumsum(weights.astype(jnp.float32))
    return jnp.argmax((totals >= uniform * totals[-1]) & (weights > 0))


def _first(cells_K: jax.Array) -> jax.Array:
    """Returns the lowest cell of a bitboard that is not empty."""
    # The ones below a word's lowest set bit count its place. An empty word gives 32.
    lowest_K = jax.lax.population_count(~cells_K & (cells_K - 1)).astype(jnp.int32)
    last = 32 * len(cells_K) - 1
    by_word = [jnp.where(lowest < 32, 32 * word + lowest, last) for word, lowest in enumerate(lowest_K)]
    return functools.reduce(jnp.minimum, by_word)
