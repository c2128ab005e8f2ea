"""The hidden game and the grid worlds, for the `gymnasium` extra. Importing this registers `MazeJax-v0`."""

import multiprocessing
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import numpy as np

from maze_jax.aliases import Json, Tree
from maze_jax.api.episodes import Episodes
from maze_jax.api.grid_episodes import GridEpisodes
from maze_jax.api.own_process import InOwnProcess
from maze_jax.env import Maze
from maze_jax.errors import InputError, optional_module
from maze_jax.grid_worlds.base import GridWorld
from maze_jax.grid_worlds.loading import is_grid_world

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = optional_module("gymnasium", "gymnasium")


class MazeGymEnv(gymnasium.Env):
    """The hidden game. The observation is `HiddenObservation.features`, and an action is an index into `actions`.

    `info` has the game's `text`; `success`, also as `is_success`, and `good`; the `maze`'s index in the pool and its
    `split`; and an `action_mask` of the actions that the game lists for this maze.

    In a grid world the observation is the grid one-hot, `text` is the map, and there is no `good` or `action_mask`.

    Args:
        family: such as `3x4-rivers` or `stage:CLASSIC/EASY/pits/4x4`, a stack of mazes, or a grid world.
        split: `train`, `valid` or `test`, which share no layout.
        max_steps: the budget. The default is each maze's own, or else the usual one for its size.
        pool_size: how many mazes are generated beforehand, for the episodes to draw from.
        pool_seed: of those mazes.
        levels: a file of a grid world's boards, to play in place of drawn ones.
        render_mode: `ansi` or `rgb_array`. Both show the true map, for a spectator.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012 (Gymnasium's own attribute)
    _episodes: Episodes

    def __init__(
        self,
        family: str | Maze | GridWorld = "3x3-keys",
        *,
        split: str = "train",
        max_steps: int | None = None,
        pool_size: int | None = None,
        pool_seed: int = 0,
        levels: str | os.PathLike[str] | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode is {render_mode!r}, but must be ansi, rgb_array or None")
        self.render_mode = render_mode
        self._make_episodes: Callable[..., Tree] = Episodes
        self._pool: tuple[object, ...] = family, split, max_steps, pool_size, pool_seed
        if is_grid_world(family):
            self._make_episodes = GridEpisodes
            self._pool += (levels,)
        elif levels is not None:
            raise InputError("levels is for a grid world; name a file of mazes as the family files:FILE")
        self._has_max_steps = max_steps is not None
        self._budget: int | None = None
        self._open()
        self.actions, shape = self._episodes.spaces()
        self.action_space = gymnasium.spaces.Discrete(len(self.actions))
        self.observation_space = gymnasium.spaces.Box(0.0, 1.0, shape, np.float32)

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[np.ndarray, Json]:
        """Begins an episode on a random maze of the pool or, with `options={"maze": N}`, on that one."""
        options = options or {}
        unknown = [name for name in options if name != "maze"]
        if unknown:
            raise InputError(f"reset takes only the option maze, but got {unknown}")
        if self._process_id != os.getpid():
            self._open()
        super().reset(seed=seed)
        first = self._episodes.reset(self.np_random.integers(2**32, dtype=np.uint32), options.get("maze"), self._budget)
        self._has_begun = True
        return first.features, first.info

    def step(self, action: Tree) -> tuple[np.ndarray, float, bool, bool, Json]:
        features, reward, terminated, truncated, info = self._begun().step(action)
        return features, reward, terminated, truncated, info

    def render(self) -> Tree:
        if self.render_mode is None:
            return None
        return self._begun().pixels() if self.render_mode == "rgb_array" else self._begun().map_text()

    def close(self) -> None:
        if isinstance(self._episodes, InOwnProcess):
            self._episodes.close()

    def _open(self) -> None:
        self._process_id = os.getpid()
        self._has_begun = False
        make = self._make_episodes
        # JAX hangs after a fork, so a forked worker of a vector environment plays in a fresh process.
        is_forked = multiprocessing.parent_process() is not None and multiprocessing.get_start_method() == "fork"
        self._episodes = cast(Episodes, InOwnProcess(make, *self._pool)) if is_forked else make(*self._pool)

    def _begun(self) -> Episodes:
        if not self._has_begun:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self._episodes


class TimeLimitAsBudget(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Makes the `max_episode_steps` of `gymnasium.make` the game's budget, unless `max_steps` gives one.

    `make` hands that number only to a `TimeLimit` around the game, which can shorten an episode but not lengthen it.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)
        game = cast(MazeGymEnv, env.unwrapped)
        if env.spec and not game._has_max_steps:
            game._budget = env.spec.max_episode_steps

    def step(self, action: Tree) -> Tree:
        features, reward, terminated, truncated, info = self.env.step(action)
        # `TimeLimit` also calls a win on the last step truncated.
        return features, reward, terminated, truncated and not terminated, info


gymnasium.register("MazeJax-v0", "maze_jax.gym:MazeGymEnv", additional_wrappers=(TimeLimitAsBudget.wrapper_spec(),))
# It has an id of its own, because Gymnasium allows no vector entry point beside a wrapper such as the one above.
gymnasium.register("MazeJaxVec-v0", vector_entry_point="maze_jax.gym_vector:MazeVectorEnv")
