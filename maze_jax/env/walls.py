"""Random walls that leave a board connected.

Shapes: C cells, row by row; an edge array is [H, W, 2], the sides below and to the right of each cell.
"""

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax import platforms
from maze_jax.env.cells import MOVES, Action, Side, Tile
from maze_jax.env.maze import neighbours, on_board
from maze_jax.env.paths import until_settled

_NO_EDGE = np.iinfo(np.int32).max
_EDGE_SIDES = np.array([Action.DOWN, Action.RIGHT])


def build_walls(key: jax.Array, tiles_HW: jax.Array, size: jax.Array, count: jax.Array) -> jax.Array:
    """Returns `Maze.sides` with `count` inner walls, none across a current, and no exit yet."""
    canvas = tiles_HW.shape[0], tiles_HW.shape[1]
    board = on_board(size, canvas)
    inner = board[..., None] & neighbours(board, False)
    beyond = neighbours(tiles_HW, 0)
    flows = jnp.stack(
        [
            (tiles_HW == Tile.RIVER + Action.DOWN) | (beyond[..., Action.DOWN] == Tile.RIVER + Action.UP),
            (tiles_HW == Tile.RIVER + Action.RIGHT) | (beyond[..., Action.RIGHT] == Tile.RIVER + Action.LEFT),
        ],
        -1,
    )
    tree_key, keep_key = jax.random.split(key)
    # Currents are the lightest edges and form no loop, so the tree takes them all.
    weights = jnp.where(flows, _edge_numbers(canvas), _distinct_weights(tree_key, canvas))
    tree = _lightest_tree(jnp.where(inner, _to_sides(weights, _NO_EDGE), _NO_EDGE))

    # Only edges outside the tree become walls, so the board stays connected.
    spare = jnp.where((inner & ~tree)[..., _EDGE_SIDES], _distinct_weights(keep_key, canvas), _NO_EDGE)
    walls = _to_sides((spare < _nth_smallest(spare, count)), False)
    return jnp.where(inner, jnp.where(walls, Side.WALL, Side.OPEN), Side.MONOLITH).astype(jnp.int8)


def _edge_numbers(canvas: tuple[int, int]) -> np.ndarray:
    return np.arange(2 * canvas[0] * canvas[1], dtype=np.int32).reshape(*canvas, 2)


def _distinct_weights(key: jax.Array, canvas: tuple[int, int]) -> jax.Array:
    """Returns random weights above every edge number, whose low bits break ties."""
    numbers = _edge_numbers(canvas)
    noise = (jax.random.bits(key, (numbers.size,)).reshape(numbers.shape) >> 3).astype(jnp.int32) | (1 << 29)
    tie_bits = numbers.size.bit_length()
    return ((noise >> tie_bits) << tie_bits) | numbers


def _to_sides(edges: jax.Array, outside: int | bool) -> jax.Array:
    below = edges[..., 0]
    right = edges[..., 1]
    above = neighbours(below, outside)[..., Action.UP]
    left = neighbours(right, outside)[..., Action.LEFT]
    return jnp.stack([above, below, left, right], -1)


def _nth_smallest(values: jax.Array, n: jax.Array) -> jax.Array:
    """Returns the nth smallest value, counted from zero. A CPU finds it bit by bit, since XLA sorts slowly there."""
    if platforms.choices().saves_launches:
        return jnp.sort(values.ravel()).at[n].get(mode="fill", fill_value=_NO_EDGE)

    def try_bit(index: jax.Array, bound: jax.Array) -> jax.Array:
        higher = bound | (1 << (30 - index))
        return jnp.where(jnp.sum(values < higher) <= n, higher, bound)

    return jax.lax.fori_loop(0, 31, try_bit, jnp.int32(0))


def _lightest_tree(weights_HW4: jax.Array) -> jax.Array:
    """Marks the sides on the minimum spanning tree, by Boruvka's rounds: each part takes its lightest way out."""
    height, width, _ = weights_HW4.shape
    cells = np.arange(height * width, dtype=np.int32)
    beyond_C4 = np.clip(cells[:, None] + MOVES @ np.array([width, 1], np.int32), 0, len(cells) - 1)
    weights_C4 = weights_HW4.reshape(-1, 4)

    def join(_: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        part_C, tree_C4 = carry
        other_C4 = part_C[beyond_C4]
        leaving_C4 = jnp.where(other_C4 != part_C[:, None], weights_C4, _NO_EDGE)
        lightest_C = jnp.full(len(cells), _NO_EDGE).at[part_C].min(leaving_C4.min(-1))[part_C]
        taken_C4 = (leaving_C4 == lightest_C[:, None]) & (leaving_C4 != _NO_EDGE)
        target_C = jnp.full(len(cells), -1).at[part_C].max(jnp.where(taken_C4, other_C4, -1).max(-1))
        target_C = jnp.where(target_C < 0, cells, target_C)
        # Two parts that chose each other would form a loop: the lower one becomes the root.
        target_C = jnp.where((target_C[target_C] == cells) & (cells < target_C), cells, target_C)
        root_C = until_settled(lambda parent_C: parent_C[parent_C], target_C, (len(cells) - 1).bit_length())
        return root_C[part_C], tree_C4 | taken_C4

    start = jnp.asarray(cells), jnp.zeros(weights_C4.shape, bool)
    taken = jax.lax.fori_loop(0, len(cells).bit_length() - 1, join, start)[1].reshape(height, width, 4)
    below = taken[..., Action.DOWN] | neighbours(taken[..., Action.UP], False)[..., Action.DOWN]
    right = taken[..., Action.RIGHT] | neighbours(taken[..., Action.LEFT], False)[..., Action.RIGHT]
    return _to_sides(jnp.stack([below, right], -1), False)
