"""The fewest actions that win a maze when its map is known, by breadth-first search through the environment's step."""

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.env import Maze, Side, Tile, initial_state, step
from maze_jax.env.cells import BOMB, MOVES
from maze_jax.env.maze import pad_maze, with_fields
from maze_jax.trees import join_rows, stack, take

NO_WIN = -1
_ACTIONS = np.array([*range(4), *range(BOMB, BOMB + 4)], np.int32)
_BATCH = 256
_CANVAS = (8, 8)


def shortest_wins(mazes: Maze) -> np.ndarray:
    """Returns for each maze of a stack of NumPy mazes, the length of its shortest win, or NO_WIN.

    A grenade is thrown only at a wall of an object that is walled in. A pack refills, so a search over all the sets
    of walls that could be blown would not end in time.
    """
    mazes = with_fields(mazes)
    mazes = stack([pad_maze(take(mazes, row), _CANVAS) for row in range(len(mazes.tiles))])
    lengths = np.full(len(mazes.tiles), NO_WIN)
    rows = np.arange(len(lengths))
    states = jax.device_get(_begin(mazes))
    seen: set[bytes] = set()
    depth = 0
    while len(rows):
        depth += 1
        batches = [np.arange(first, first + _BATCH) % len(rows) for first in range(0, len(rows), _BATCH)]
        after = [jax.device_get(_successors(take(mazes, rows[batch]), take(states, batch))) for batch in batches]
        states = jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), join_rows(after, len(rows)))
        rows = np.repeat(rows, len(_ACTIONS))
        lengths[rows[states.won]] = depth
        columns = [array.reshape(len(rows), -1) for array in (rows, *jax.tree.leaves(states))]
        keys = np.concatenate(columns, 1, dtype=np.int64)
        new = []
        for index in np.flatnonzero(lengths[rows] == NO_WIN):
            if keys[index].tobytes() not in seen:
                seen.add(keys[index].tobytes())
                new.append(index)
        rows = rows[new]
        states = take(states, np.array(new, int))
    return lengths


_begin = jax.jit(jax.vmap(initial_state))


@jax.jit
@jax.vmap
def _successors(maze: Maze, state: Tree) -> Tree:
    is_object = (maze.tiles >= Tile.KEY) & (maze.tiles <= Tile.EXIT_KEY)
    is_sealed = is_object & jnp.all(maze.sides != Side.OPEN, -1)
    ahead = jnp.maximum(state.position + MOVES, 0)
    may_bomb = is_sealed[*state.position] | is_sealed[*ahead.T]
    actions = jnp.where(jnp.concatenate([jnp.ones(4, bool), may_bomb]), _ACTIONS, 0)
    return jax.vmap(lambda action: step(maze, state, action)[0])(actions)
