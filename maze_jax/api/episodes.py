"""One episode of the hidden game after another, in plain Python and NumPy values."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Json, Tree
from maze_jax.api.pools import open_pool
from maze_jax.config.families import is_whole
from maze_jax.env import EnvState, HiddenEnv, HiddenTimeStep, Maze, Split
from maze_jax.env.arguments import as_actions, in_32_bits
from maze_jax.env.cells import ALL_ACTIONS
from maze_jax.env.episodes import as_budget
from maze_jax.errors import InputError
from maze_jax.reporting.scene import Scene
from maze_jax.text.maps import render_map
from maze_jax.text.telling import tell
from maze_jax.trees import take


class Step(NamedTuple):
    features: np.ndarray
    reward: float
    terminated: bool
    truncated: bool
    info: Json


class Episodes:
    """Plays the mazes of a pool. The arguments are those of `open_pool`."""

    def __init__(self, family: str | Maze, split: str, max_steps: int | None, pool_size: int | None, seed: int) -> None:
        self._game, self._splits_N = open_pool(family, split, max_steps, pool_size, seed)
        self._mazes = jax.device_get(self._game.shown.mazes)
        self._maze = 0
        self._played: list[int] = []

    def spaces(self) -> tuple[tuple[str, ...], tuple[int, ...]]:
        """Returns the words of the actions, and the shape of an observation."""
        return self._game.actions, (self._game.num_features,)

    @in_32_bits
    def reset(self, seed: np.uint32, maze: int | None, budget: int | None) -> Step:
        """Begins an episode on that maze of the pool or, without one, on the maze that the seed picks.

        A `budget` replaces that of every maze.
        """
        count = len(self._splits_N)
        if maze is not None and not (is_whole(maze) and 0 <= maze < count):
            raise InputError(f"the option maze is {maze!r}, but must be a whole number from 0 to {count - 1:,}")
        if budget is not None:
            self._game = self._game.replace(budgets_N=jnp.full(count, as_budget(budget), jnp.int32))
        self._maze = int(_pick(self._game, seed) if maze is None else maze)
        self._played = []
        listed = take(self._mazes, self._maze).actions
        self._mask = np.array([word in listed for word in self._game.actions], np.int8)
        return self._advance(*_reset(self._game, np.int32(self._maze)))

    @in_32_bits
    def step(self, action: Tree) -> Step:
        """Takes an index into the pool's actions."""
        words = self._game.actions
        if not (is_whole(action) and 0 <= action < len(words)):  # The full check takes a quarter of a step's time.
            action = int(as_actions(action, 0, words))
        self._played.append(ALL_ACTIONS.index(words[action]))
        return self._advance(*_step(self._game, self._state, np.int32(action)))

    @in_32_bits
    def pixels(self) -> np.ndarray:
        return self._scene().pixels()

    @in_32_bits
    def map_text(self) -> str:
        """Returns the last action and the true map, with S on the player's cell."""
        scene = self._scene()
        maze = scene.maze_after(len(self._played)).replace(start=scene.cells[-1])
        last = f"({scene.actions[-1]})\n" if scene.actions else ""
        return f"{last}{render_map(maze)}\n"

    def _scene(self) -> Scene:
        return Scene.of(take(self._mazes, self._maze), self._played)

    def _advance(self, state: EnvState, outcome: HiddenTimeStep, features: jax.Array) -> Step:
        self._state = state
        info = {
            "text": tell(outcome.observation),
            "success": bool(outcome.success),
            "is_success": bool(outcome.success),  # The name that stable-baselines3 logs a rate of.
            "good": bool(outcome.good),
            "maze": self._maze,
            "split": Split(self._splits_N[self._maze]).name.lower(),
            "action_mask": self._mask.copy(),
        }
        return Step(np.array(features), float(outcome.reward), bool(outcome.terminated), bool(outcome.truncated), info)


@jax.jit
def _pick(game: HiddenEnv, seed: jax.Array) -> jax.Array:
    return game.reset(jax.random.key(seed))[0].level


@jax.jit
def _reset(game: HiddenEnv, maze: jax.Array) -> tuple[EnvState, HiddenTimeStep, jax.Array]:
    # In a pool of this maze alone, any key picks it.
    state, outcome = take(game, maze[None]).reset(jax.random.key(0))
    return state.replace(level=maze), outcome, outcome.observation.features()


@jax.jit
def _step(game: HiddenEnv, state: EnvState, action: jax.Array) -> tuple[EnvState, HiddenTimeStep, jax.Array]:
    state, outcome = game.step(state, action)
    return state, outcome, outcome.observation.features()
