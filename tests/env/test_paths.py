import jax
import numpy as np
import pytest
from scipy.sparse import csgraph

from maze_jax.alphamaze.puzzles import carve
from maze_jax.env import Side
from maze_jax.env.cells import MOVES
from maze_jax.env.paths import UNREACHABLE, distances

pytestmark = pytest.mark.slow

BOARDS = [(4, 8), (3, 11), (3, 32), (2, 37)]  # One word; several; rows of a whole word; rows of more.


def as_graph(sides):
    graph = np.zeros((sides[..., 0].size,) * 2)
    for row, column, way in np.argwhere(sides == Side.OPEN):
        cells = np.array([(row, column), (row, column) + MOVES[way]])
        graph[*np.ravel_multi_index(cells.T, sides.shape[:2])] = 1
    return graph


@pytest.mark.parametrize("board", BOARDS)
def test_a_carved_maze_is_a_tree_and_distances_are_those_of_a_graph_search(board):
    mazes = np.array(jax.jit(jax.vmap(lambda key: carve(key, board)))(jax.random.split(jax.random.key(0), 8)))
    for sides in mazes:
        graph = as_graph(sides)
        assert (graph == graph.T).all() and graph.sum() == 2 * (len(graph) - 1)
        assert csgraph.connected_components(graph)[0] == 1
    mazes[::2, :, 1, 3] = mazes[::2, :, 2, 2] = Side.WALL
    mazes[:, 0, 3:, 1] = mazes[:, 1, 3:, 0] = Side.OPEN
    found = jax.jit(jax.vmap(distances, (0, None)))(mazes, np.array([1, 5]))
    for sides, ours in zip(mazes, found, strict=True):
        expected = csgraph.shortest_path(as_graph(sides), indices=board[1] + 5)
        np.testing.assert_array_equal(ours.ravel(), np.minimum(expected, UNREACHABLE))
