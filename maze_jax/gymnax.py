"""The hidden game as a gymnax environment. It needs the `gymnax` extra."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from flax import struct

from maze_jax.aliases import Tree
from maze_jax.api.pools import open_pool
from maze_jax.env import EnvState, HiddenEnv, Maze
from maze_jax.errors import optional_module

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
        split: `train`, `valid` or `test`, which share no layout.
        max_steps: the budget, by default each maze's own. `default_params.max_steps_in_episode` is the largest,
            and any other value there becomes the budget of every maze.
        pool_size: how many mazes are generated beforehand, for the episodes to draw from.
        seed: of those mazes.
    """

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
