"""One episode of a grid world after another, in plain Python and NumPy values."""

import functools

import jax
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.api.episodes import Step
from maze_jax.config.families import is_whole
from maze_jax.env.arguments import as_actions, in_32_bits
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.grid_worlds.base import GridWorld
from maze_jax.grid_worlds.pools import has_won, observe, open_grid_pool
from maze_jax.grid_worlds.records import to_rows
from maze_jax.trees import take


class GridEpisodes:
    """Plays the boards of a pool, with the methods of `Episodes`. The arguments are those of `open_grid_pool`."""

    @in_32_bits
    def __init__(self, *arguments: Tree) -> None:
        self._pool = open_grid_pool(*arguments)
        self._world = self._pool.world
        self._splits_N = np.asarray(self._pool.splits_N)

    def spaces(self) -> tuple[tuple[str, ...], tuple[int, ...]]:
        """Returns the words of the actions, and the shape of an observation."""
        return tuple(self._world.actions), self._pool.observation_shape

    @in_32_bits
    def reset(self, seed: np.uint32, maze: int | None, budget: int | None) -> Step:
        """Begins an episode on that board of the pool or, without one, on the board that the seed picks."""
        count = len(self._splits_N)
        if maze is not None and not (is_whole(maze) and 0 <= maze < count):
            raise InputError(f"the option maze is {maze!r}, but must be a whole number from 0 to {count - 1:,}")
        self._board = int(seed) % count if maze is None else int(maze)
        self._steps_left = budget or self._pool.budget
        self._state, features = _begin(self._world, self._pool.states, self._board)
        return self._outcome(features, won=False)

    @in_32_bits
    def step(self, action: Tree) -> Step:
        """Takes an index into the world's actions."""
        if not (is_whole(action) and 0 <= action < len(self._world.actions)):
            action = int(as_actions(action, 0, tuple(self._world.actions)))
        self._state, features, won = _step(self._world, self._state, np.int32(action))
        self._steps_left -= 1
        return self._outcome(features, bool(won))

    def pixels(self) -> np.ndarray:
        from maze_jax.grid_worlds import pictures

        return pictures.pixels(self._grid, self._world.symbols, self._world.colors)

    def map_text(self) -> str:
        return "\n".join(to_rows(self._grid, self._world.symbols)) + "\n"

    def _outcome(self, features: jax.Array, won: bool) -> Step:
        observation = np.array(features)
        self._grid = observation.argmax(-1)
        split = Split(self._splits_N[self._board]).name.lower()
        info = {"text": self.map_text(), "success": won, "is_success": won, "maze": self._board, "split": split}
        return Step(observation, float(won), won, self._steps_left <= 0 and not won, info)


@functools.partial(jax.jit, static_argnums=0)
def _begin(world: GridWorld, states: Tree, board: jax.Array) -> tuple[Tree, jax.Array]:
    state = take(states, board)
    return state, observe(world, state)


@functools.partial(jax.jit, static_argnums=0)
def _step(world: GridWorld, state: Tree, action: jax.Array) -> tuple[Tree, jax.Array, jax.Array]:
    state = world.step(state, action)
    return state, observe(world, state), has_won(world, state)
