"""The hidden game and the grid worlds as gymnax environments. They need the `gymnax` extra."""

import os
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from flax import struct

from maze_jax.aliases import Tree
from maze_jax.api.pools import open_pool
from maze_jax.env import EnvState, HiddenEnv, Maze
from maze_jax.errors import optional_module
from maze_jax.grid_worlds.base import GridWorld
from maze_jax.grid_worlds.loading import is_grid_world
from maze_jax.grid_worlds.pools import has_won, observe, open_grid_pool
from maze_jax.trees import take

if TYPE_CHECKING:
    from gymnax.environments import environment, spaces
else:
    environment = optional_module("gymnax.environments.environment", "gymnax")
    spaces = optional_module("gymnax.environments.spaces", "gymnax")


@struct.dataclass
class MazeState(environment.EnvState):
    time: jax.Array
    game: EnvState
    features: jax.Array
    won: jax.Array


class MazeGymnax(environment.Environment):
    """The hidden game. The observation is `HiddenObservation.features`, and an action is an index into `actions`.

    `info` has the game's `success` and `good`, the `maze`'s index in the pool, and its `split` as a `Split`'s number.

    Args:
        family: such as `3x4-rivers` or `stage:CLASSIC/EASY/pits/4x4`, or a stack of mazes.
            A grid world gives a `GridGymnax`.
        split: `train`, `valid` or `test`, which share no layout.
        max_steps: the budget, by default each maze's own. `default_params.max_steps_in_episode` is the largest,
            and any other value there becomes the budget of every maze.
        pool_size: how many mazes are generated beforehand, for the episodes to draw from.
        seed: of those mazes.
    """

    def __new__(cls, family: Any = None, *_: Any, **options: Any) -> Any:
        if cls is MazeGymnax and is_grid_world(family):
            return GridGymnax(family, **options)
        return super().__new__(cls)

    def __init__(
        self,
        family: str | Maze = "3x3-keys",
        *,
        split: str = "train",
        max_steps: int | None = None,
        pool_size: int | None = None,
        seed: int = 0,
    ) -> None:
        self._game, self._splits_N = open_pool(family, split, max_steps, pool_size, seed)
        self.actions = self._game.actions
        self._max_steps = int(self._game.budgets_N.max())

    @property
    def default_params(self) -> Tree:
        return environment.EnvParams(max_steps_in_episode=self._max_steps)

    @property
    def name(self) -> str:
        return "MazeJax-v0"

    @property
    def num_actions(self) -> int:
        return len(self.actions)

    def reset_env(self, key: jax.Array, params: Tree) -> tuple[jax.Array, MazeState]:
        game, first = self._game_for(params).reset(key)
        features = first.observation.features()
        return features, MazeState(game.steps, game, features, first.terminated)

    def step_env(self, key: jax.Array, state: MazeState, action: jax.Array, params: Tree) -> tuple:
        game, outcome = self._game_for(params).step(state.game, action)
        state = MazeState(game.steps, game, outcome.observation.features(), outcome.terminated)
        info = {
            "success": outcome.success,
            "good": outcome.good,
            "maze": game.level,
            "split": jnp.asarray(self._splits_N)[game.level],
            "discount": self.discount(state, params),
        }
        return state.features, state, outcome.reward, outcome.terminated, info

    def get_obs(self, state: MazeState, params: Tree = None, key: Tree = None) -> jax.Array:
        return state.features

    def is_terminated(self, state: MazeState, params: Tree) -> jax.Array:
        return state.won

    def is_truncated(self, state: MazeState, params: Tree) -> jax.Array:
        return (state.time >= self._game_for(params).budgets_N[state.game.level]) & ~state.won

    def action_space(self, params: Tree = None) -> Tree:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: Tree = None) -> Tree:
        return spaces.Box(0.0, 1.0, (self._game.num_features,), jnp.float32)

    def state_space(self, params: Tree = None) -> Tree:
        """Returns the space of all the state's fields but the packed `game`."""
        time = spaces.Discrete((params or self.default_params).max_steps_in_episode + 1)
        return spaces.Dict({"time": time, "features": self.observation_space(), "won": spaces.Discrete(2)})

    def _game_for(self, params: Tree) -> HiddenEnv:
        steps = params.max_steps_in_episode
        return self._game.replace(budgets_N=jnp.where(steps == self._max_steps, self._game.budgets_N, steps))


@struct.dataclass
class GridState(environment.EnvState):
    time: jax.Array
    board: jax.Array
    world: Tree


class GridGymnax(environment.Environment):
    """A grid world. The observation is its grid one-hot, and the reward is 1 for the win.

    `info` has `success`, the board's index in the pool as `maze`, and its `split` as a `Split`'s number.

    Args:
        family: a `GridWorld`, or a name such as `sokoban-7x7-boxes=2`.
        split: `train`, `valid` or `test`, which share no layout.
        max_steps: the default of `max_steps_in_episode`, which is otherwise 120.
        pool_size: how many boards are drawn beforehand, for the episodes to draw from.
        seed: of those boards.
        levels: a file of boards, to play in place of drawn ones.
    """

    def __init__(
        self,
        family: str | GridWorld = "sokoban",
        *,
        split: str = "train",
        max_steps: int | None = None,
        pool_size: int | None = None,
        seed: int = 0,
        levels: str | os.PathLike[str] | None = None,
    ) -> None:
        self._pool = open_grid_pool(family, split, max_steps, pool_size, seed, levels)
        self.world = self._pool.world
        self.actions = tuple(self.world.actions)

    @property
    def default_params(self) -> Tree:
        return environment.EnvParams(max_steps_in_episode=self._pool.budget)

    @property
    def name(self) -> str:
        return type(self.world).__name__

    @property
    def num_actions(self) -> int:
        return len(self.actions)

    def reset_env(self, key: jax.Array, params: Tree) -> tuple[jax.Array, GridState]:
        board = jax.random.randint(key, (), 0, len(self._pool.splits_N))
        state = GridState(jnp.int32(0), board, take(self._pool.states, board))
        return self.get_obs(state), state

    def step_env(self, key: jax.Array, state: GridState, action: jax.Array, params: Tree) -> tuple:
        state = GridState(state.time + 1, state.board, self.world.step(state.world, jnp.asarray(action, jnp.int32)))
        won = self.is_terminated(state, params)
        info = {
            "success": won,
            "maze": state.board,
            "split": self._pool.splits_N[state.board],
            "discount": self.discount(state, params),
        }
        return self.get_obs(state), state, won.astype(jnp.float32), won, info

    def get_obs(self, state: GridState, params: Tree = None, key: Tree = None) -> jax.Array:
        return observe(self.world, state.world)

    def is_terminated(self, state: GridState, params: Tree) -> jax.Array:
        return has_won(self.world, state.world)

    def is_truncated(self, state: GridState, params: Tree) -> jax.Array:
        return (state.time >= params.max_steps_in_episode) & ~self.is_terminated(state, params)

    def action_space(self, params: Tree = None) -> Tree:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: Tree = None) -> Tree:
        return spaces.Box(0.0, 1.0, self._pool.observation_shape, jnp.float32)

    def state_space(self, params: Tree = None) -> Tree:
        """Leaves out the world's own state, which may be any pytree."""
        time = spaces.Discrete((params or self.default_params).max_steps_in_episode + 1)
        return spaces.Dict({"time": time, "board": spaces.Discrete(len(self._pool.splits_N))})
