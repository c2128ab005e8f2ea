"""The hidden game for Gymnasium. Importing this registers `MazeJax-v0`. It needs the `gymnasium` extra."""

from typing import TYPE_CHECKING

import jax
import numpy as np

from maze_jax.aliases import Json, Tree
from maze_jax.api.pools import hidden_game
from maze_jax.env import EnvState, HiddenEnv, HiddenTimeStep, Maze
from maze_jax.env.arguments import as_actions, in_32_bits
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.hidden import FEATURES
from maze_jax.errors import InputError, optional_module
from maze_jax.reporting.scene import Scene
from maze_jax.text.maps import render_map
from maze_jax.text.telling import tell
from maze_jax.trees import take

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = optional_module("gymnasium", "gymnasium")


class MazeGymEnv(gymnasium.Env):
    """The observation is `HiddenObservation.features`. `info` has the game's `text`, `success` and `good`.

    Args:
        family: such as `3x4-rivers`, or a stack of mazes.
        split: `train`, `valid` or `test`, which share no layout.
        max_steps: the budget. The default is the game's usual one.
        pool_size: how many mazes are generated beforehand, for the episodes to draw from.
        pool_seed: of those mazes.
        render_mode: `ansi` or `rgb_array`. Both show the true map, for a spectator.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012 (Gymnasium's own attribute)

    def __init__(
        self,
        family: str | Maze = "3x3-keys",
        *,
        split: str = "train",
        max_steps: int | None = None,
        pool_size: int | None = None,
        pool_seed: int = 0,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode is {render_mode!r}, but must be ansi, rgb_array or None")
        self.render_mode = render_mode
        self.action_space = gymnasium.spaces.Discrete(HiddenEnv.num_actions)
        self.observation_space = gymnasium.spaces.Box(0.0, 1.0, (FEATURES,), np.float32)
        self._game = hidden_game(family, split, max_steps, pool_size, pool_seed)
        self._state: EnvState | None = None
        self._actions: list[int] = []

    @in_32_bits
    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[np.ndarray, Json]:
        if options:
            raise InputError(f"reset takes no options, but got {list(options)}")
        super().reset(seed=seed)
        self._actions = []
        features, _, info = self._advance(*_reset(self._game, self.np_random.integers(2**32, dtype=np.uint32)))
        return features, info

    @in_32_bits
    def step(self, action: Tree) -> tuple[np.ndarray, float, bool, bool, Json]:
        state, chosen = self._begun(), as_actions(action, 0)
        self._actions.append(int(chosen))
        features, outcome, info = self._advance(*_step(self._game, state, chosen))
        return features, float(outcome.reward), bool(outcome.terminated), bool(outcome.truncated), info

    @in_32_bits
    def render(self) -> Tree:
        if self.render_mode is None:
            return None
        scene = Scene.of(jax.device_get(take(self._game.shown.mazes, self._begun().level)), self._actions)
        if self.render_mode == "rgb_array":
            return scene.pixels()
        last = f"({ACTION_WORDS[self._actions[-1]]})\n" if self._actions else ""
        return last + render_map(scene.maze_after(len(self._actions)).replace(start=scene.cells[-1])) + "\n"

    def _begun(self) -> EnvState:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self._state

    def _advance(self, state: EnvState, *shown: Tree) -> tuple[np.ndarray, HiddenTimeStep, Json]:
        self._state, (outcome, features) = state, jax.device_get(shown)
        info = {"text": tell(outcome.observation), "success": bool(outcome.success), "good": bool(outcome.good)}
        return np.array(features), outcome, info


@jax.jit
def _reset(game: HiddenEnv, seed: jax.Array) -> tuple[EnvState, HiddenTimeStep, jax.Array]:
    state, outcome = game.reset(jax.random.key(seed))
    return state, outcome, outcome.observation.features()


@jax.jit
def _step(game: HiddenEnv, state: EnvState, action: jax.Array) -> tuple[EnvState, HiddenTimeStep, jax.Array]:
    state, outcome = game.step(state, action)
    return state, outcome, outcome.observation.features()


gymnasium.register("MazeJax-v0", "maze_jax.gym:MazeGymEnv")
