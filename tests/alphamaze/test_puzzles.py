"""The generator against the stated distribution, and against plain Python."""

import collections
import functools

import chex
import jax
import numpy as np
import pytest

from maze_jax.alphamaze.problems import held_out_puzzles, level_of
from maze_jax.alphamaze.puzzles import carve, draw_puzzle, solve, wrong_walks
from maze_jax.env import Side, Split
from maze_jax.env.cells import MOVES
from maze_jax.env.splits import split_by_walls
from maze_jax.trees import take

pytestmark = pytest.mark.slow


@functools.cache
def drawn(count=20_000, size=(5, 5), max_moves=0):
    def draw(key):
        puzzle = draw_puzzle(key, size, Split.TRAIN, max_moves)
        return puzzle, solve(puzzle, max_moves)

    return jax.device_get(jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), count)))


def onward(sides, cell):
    return [tuple(cell + MOVES[side]) for side in range(4) if sides[cell][side] == Side.OPEN]


def simple_paths(sides, path):
    yield path
    for cell in onward(sides, path[-1]):
        if cell not in path:
            yield from simple_paths(sides, [*path, cell])


def cells_of(origin, moves):
    return list(map(tuple, np.cumsum([origin, *MOVES[moves]], 0)))


def test_mazes_have_the_stated_distribution():
    puzzles, solutions = drawn()
    walls = np.sum(puzzles.maze.sides != Side.OPEN, -1)
    dead_ends = np.sum(walls == 3, (1, 2))
    at_origin = walls[np.arange(len(walls)), *puzzles.maze.start.T]
    np.testing.assert_allclose([solutions.length.mean(), solutions.length.std()], [7.4, 4.7], atol=0.15)
    np.testing.assert_allclose([dead_ends.mean(), dead_ends.std()], [4.24, 0.95], atol=0.04)
    np.testing.assert_allclose(
        np.bincount(level_of(solutions.length)) / len(walls), [0.33, 0.3, 0.25, 0.12], atol=0.015
    )
    np.testing.assert_allclose(np.bincount(at_origin)[::-1] / len(walls), [0.17, 0.74, 0.09, 0], atol=0.012)


@pytest.mark.parametrize("arguments", [(), (50, (3, 7), 4)])
def test_a_maze_is_a_tree_and_its_solution_is_the_one_path(arguments):
    for row in range(50):
        puzzle, solution = take(drawn(*arguments), row)
        paths = list(simple_paths(puzzle.maze.sides, [tuple(puzzle.maze.start)]))
        assert len({path[-1] for path in paths}) == len(paths) == puzzle.maze.tiles.size
        assert 1 <= solution.length <= (4 if arguments else 24)
        path = cells_of(puzzle.maze.start, solution.moves[: solution.length])
        assert path in paths and path[-1] == tuple(puzzle.target)


@pytest.mark.parametrize("size", [(3, 3), (2, 5), (5, 2)])
def test_the_smallest_boards_have_layouts_in_every_split(size):
    split = jax.vmap(lambda key: split_by_walls(carve(key, size), np.array(size)))
    assert np.bincount(jax.jit(split)(jax.random.split(jax.random.key(0), 2000)), minlength=3).min() > 20


def test_mazebench_has_the_published_shares_and_no_training_layout():
    valid, test = (held_out_puzzles((5, 5), 200, 0, split, mazebench=True) for split in (Split.VALID, Split.TEST))
    assert np.bincount(level_of(jax.jit(jax.vmap(solve))(test).length)).tolist() == [100, 80, 20]
    layouts = [{sides.tobytes() for sides in puzzles.maze.sides} for puzzles in (drawn()[0], valid, test)]
    assert len(set.union(*layouts)) == sum(map(len, layouts))


class TestWrongWalks(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_each_unused_opening_gets_one_walk_as_long_as_its_branch_allows(self):
        puzzles, solutions = take(drawn(), slice(300))
        walks = jax.device_get(self.variant(jax.vmap(wrong_walks, (None, 0, 0)))(jax.random.key(0), puzzles, solutions))
        for row in range(300):
            puzzle, solution, wrong = take((puzzles, solutions, walks), row)
            sides, origin = puzzle.maze.sides, tuple(puzzle.maze.start)
            paths = [cells_of(origin, moves[:n]) for moves, n in zip(wrong.moves, wrong.length, strict=True) if n]
            unused = set(onward(sides, origin)) - {cells_of(origin, solution.moves[:1])[1]}
            assert sorted(path[1] for path in paths) == (sorted(unused) if len(unused) < 3 else [])
            for path in paths:
                branch = [other for other in simple_paths(sides, path[:2]) if len(other) <= 4]
                assert path in branch and len(path) == max(map(len, branch))

    def test_forks_are_chosen_uniformly_and_short_walks_start_over(self):
        puzzles, solutions = drawn()
        for row in range(len(solutions.length)):
            puzzle, solution = take((puzzles, solutions), row)
            sides, origin = puzzle.maze.sides, tuple(puzzle.maze.start)
            unused = set(onward(sides, origin)) - {cells_of(origin, solution.moves[:1])[1]}
            paths = [p for cell in unused for p in simple_paths(sides, [origin, cell]) if len(p) == 4]
            chances = [1 / np.prod([len(onward(sides, cell)) - 1 for cell in path[1:3]]) for path in paths]
            if len(unused) == 1 and len(set(chances)) > 1:
                break
        walks = jax.jit(jax.vmap(wrong_walks, (0, None, None)))(
            jax.random.split(jax.random.key(1), 3000), *jax.device_put((puzzle, solution))
        )
        counts = collections.Counter(tuple(cells_of(origin, moves)) for moves in np.asarray(walks.moves[:, 0]))
        np.testing.assert_allclose(
            [counts[tuple(p)] / 3000 for p in paths], np.divide(chances, sum(chances)), atol=0.03
        )
