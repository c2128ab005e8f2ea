"""One episode of the hidden game after another, in plain Python and NumPy values.

A compiled call takes several times as long as a Python environment's whole step. So as a classic maze begins, one call
applies the game's own `step` to every state and action, and each step is then a look-up in that table. A maze with gear
has too many states for a table, and takes one compiled call a step.
"""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Json, Tree
from maze_jax.api.pools import open_pool
from maze_jax.config.families import is_whole
from maze_jax.env import EnvState, HiddenEnv, HiddenTimeStep, Maze, Split
from maze_jax.env.arguments import as_actions, in_32_bits
from maze_jax.env.cells import ALL_ACTIONS
from maze_jax.env.episodes import as_budget, cell_of
from maze_jax.env.hidden import BUDGET_FEATURE
from maze_jax.env.rules import Drift, EventKind
from maze_jax.errors import InputError
from maze_jax.reporting.scene import MAP_CHANGING_KINDS, after_event
from maze_jax.text.maps import render_map
from maze_jax.text.telling import opening_text, step_text
from maze_jax.trees import take

if TYPE_CHECKING:
    from maze_jax.reporting.tiles import TiledBoard


class Step(NamedTuple):
    features: np.ndarray
    reward: float
    terminated: bool
    truncated: bool
    info: Json


class _Told(NamedTuple):
    """What a step tells the player, apart from the budget."""

    features: np.ndarray
    text: str
    kind: int
    reward: float
    terminated: bool


class Episodes:
    """Plays the mazes of a pool. The arguments are those of `open_pool`."""

    def __init__(self, family: str | Maze, split: str, max_steps: int | None, pool_size: int | None, seed: int) -> None:
        self._game, self._splits_N = open_pool(family, split, max_steps, pool_size, seed)
        self._mazes = jax.device_get(self._game.shown.mazes)
        self._budgets_N = np.asarray(self._game.budgets_N)
        self._words = self._game.actions
        self._has_gear = self._mazes.has_gear
        self._told_by_code: dict[int, _Told] = {}

    def spaces(self) -> tuple[tuple[str, ...], tuple[int, ...]]:
        """Returns the words of the actions, and the shape of an observation."""
        return self._words, (self._game.num_features,)

    @in_32_bits
    def reset(self, seed: np.uint32, maze: int | None, budget: int | None) -> Step:
        """Begins an episode on that maze of the pool or, without one, on the maze that the seed picks.

        A `budget` replaces that of every maze.
        """
        count = len(self._splits_N)
        if maze is not None and not (is_whole(maze) and 0 <= maze < count):
            raise InputError(f"the option maze is {maze!r}, but must be a whole number from 0 to {count - 1:,}")
        if budget is not None and (self._budgets_N != as_budget(budget)).any():
            self._budgets_N = np.full(count, as_budget(budget), np.int32)
            self._game = self._game.replace(budgets_N=jnp.asarray(self._budgets_N))

        self._state, features, table = _begin(self._game, seed, np.int32(-1 if maze is None else maze))
        self._opening = np.asarray(features)
        self._table = np.asarray(table)
        self._level = int(self._state.level)
        self._player = int(self._state.player)
        self._budget = int(self._budgets_N[self._level])
        self._steps = 0
        self._last_action: int | None = None

        self._maze = take(self._mazes, self._level)
        self._board: TiledBoard | None = None
        listed = self._maze.actions
        self._mask = np.array([word in listed for word in self._words], np.int8)
        self._split = Split(self._splits_N[self._level]).name.lower()
        text = opening_text(self._maze.size, self._maze.start, self._budget)
        return Step(self._opening.copy(), 0.0, False, False, self._info(text, has_won=False))

    def step(self, action: Tree) -> Step:
        """Takes an index into the pool's actions."""
        if not (is_whole(action) and 0 <= action < len(self._words)):  # The full check takes longer than the step.
            action = int(in_32_bits(as_actions)(action, 0, self._words))
        before = self._player
        self._steps += 1
        self._last_action = action
        if self._has_gear:
            self._state, self._player, told = self._compute(self._state, action)
            features = told.features
        else:
            features, told = self._look_up(action)

        if told.kind in MAP_CHANGING_KINDS:
            direction = ALL_ACTIONS.index(self._words[action]) % 4
            self._maze = after_event(self._maze, np.array(self._cell(before)), direction, told.kind)
            self._board = None
        truncated = self._steps >= self._budget and not told.terminated
        return Step(features, told.reward, told.terminated, truncated, self._info(told.text, has_won=told.reward > 0))

    def pixels(self) -> np.ndarray:
        """Returns the true map with the player on it, as uint8 [height, width, 3]."""
        if self._board is None:
            from maze_jax.reporting.tiles import TiledBoard  # Matplotlib is slow to import.

            self._board = in_32_bits(TiledBoard)(self._maze)
        return self._board.frame(*self._cell(self._player))

    @in_32_bits
    def map_text(self) -> str:
        """Returns the last action and the true map, with S on the player's cell."""
        maze = self._maze.replace(start=np.array(self._cell(self._player), np.int32))
        last = "" if self._last_action is None else f"({self._words[self._last_action]})\n"
        return f"{last}{render_map(maze)}\n"

    def _look_up(self, action: int) -> tuple[np.ndarray, _Told]:
        code = self._table.item(self._player, action, 1)
        told = self._told_by_code.get(code)
        if told is None:
            state = self._state.replace(player=np.int32(self._player))
            told = self._told_by_code[code] = self._compute(state, action)[2]
        self._player = self._table.item(self._player, action, 0)

        # The features after the budget's describe the maze, and those before it the step.
        features = self._opening.copy()
        features[:BUDGET_FEATURE] = told.features[:BUDGET_FEATURE]
        features[BUDGET_FEATURE] = max(1 - np.float32(self._steps) / np.float32(self._budget), 0)
        return features, told

    @in_32_bits
    def _compute(self, state: EnvState, action: int) -> tuple[EnvState, int, _Told]:
        """Takes a step on the device. Returns the next state, its player, and what the step tells."""
        state, packed = _step(self._game, state, np.int32(action))
        numbers = np.asarray(packed)
        player, number, kind, drift, grenades, reward, terminated = numbers[:_FACTS].tolist()
        features = numbers[_FACTS:].view(np.float32).copy()
        text = step_text(number, kind, drift, grenades)
        return state, player, _Told(features, text, kind, float(reward), bool(terminated))

    def _cell(self, player: int) -> tuple[int, int]:
        return divmod(cell_of(player), self._mazes.canvas[1])

    def _info(self, text: str, *, has_won: bool) -> Json:
        success = has_won and self._steps <= self._budget
        return {
            "text": text,
            "success": success,
            "is_success": success,  # stable-baselines3 logs a rate under this name.
            "good": has_won and self._steps <= self._budget // 2,
            "maze": self._level,
            "split": self._split,
            "action_mask": self._mask.copy(),
        }


_FACTS = 7  # `_step` puts so many numbers before the features.


@jax.jit
def _begin(game: HiddenEnv, seed: jax.Array, maze: jax.Array) -> tuple[EnvState, jax.Array, jax.Array]:
    """Returns the first state, its features, and the table [players, actions, 2] of next players and codes."""
    level = jnp.where(maze < 0, game.reset(jax.random.key(seed))[0].level, maze)
    # In a pool of this maze alone, any key picks it.
    state, first = take(game, level[None]).reset(jax.random.key(0))
    state = state.replace(level=level)
    if game.shown.mazes.has_gear:
        return state, first.observation.features(), jnp.zeros(0)

    def entry(player: jax.Array, action: jax.Array) -> jax.Array:
        after, outcome = game.step(state.replace(player=player), action)
        return jnp.stack([after.player, _code(outcome)])

    for_all = jax.vmap(jax.vmap(entry, (None, 0)), (0, None))
    table = for_all(jnp.arange(game.shown.num_players), jnp.arange(game.num_actions))
    return state, first.observation.features(), table


def _code(outcome: HiddenTimeStep) -> jax.Array:
    """Returns one number for all that a step in a classic maze tells. Steps with equal codes tell the same."""
    told = outcome.observation
    code = (told.action * len(EventKind) + told.event.kind) * len(Drift) + told.event.drift
    for flag in (told.has_key, told.has_treasure, told.has_exit_key, outcome.terminated, outcome.reward > 0):
        code = 2 * code + flag
    return code


@jax.jit
def _step(game: HiddenEnv, state: EnvState, action: jax.Array) -> tuple[EnvState, jax.Array]:
    """Returns the next state, and all that the host needs as one array, which takes one transfer."""
    state, outcome = game.step(state, action)
    told = outcome.observation
    grenades = 0 if told.grenades is None else told.grenades
    facts = [state.player, told.action, told.event.kind, told.event.drift, grenades, outcome.reward, outcome.terminated]
    features = jax.lax.bitcast_convert_type(told.features(), jnp.int32)
    return state, jnp.concatenate([jnp.stack([jnp.int32(fact) for fact in facts]), features])
