"""Many hidden games for Gymnasium, all stepped by one compiled call. `maze_jax.gym` registers it as `MazeJaxVec-v0`."""

import functools
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Json, Tree
from maze_jax.api.pools import open_pool
from maze_jax.config.fields import convert
from maze_jax.env import EnvState, HiddenEnv, HiddenTimeStep, Maze, Split
from maze_jax.env.arguments import as_actions, in_32_bits
from maze_jax.env.hidden import NOTHING_YET
from maze_jax.errors import InputError, optional_module
from maze_jax.grid_worlds.loading import is_grid_world
from maze_jax.text.telling import opening_text, step_text
from maze_jax.trees import take

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = optional_module("gymnasium", "gymnasium")

_MAX_GAMES = 1 << 20
_SPLIT_NAMES = np.array([split.name.lower() for split in sorted(Split)], object)


class _Facts(NamedTuple):
    """What the host needs of each game beside its features. It travels as one array of int32."""

    level: Tree
    action: Tree
    kind: Tree
    drift: Tree
    grenades: Tree
    reward: Tree
    terminated: Tree
    truncated: Tree
    success: Tree
    good: Tree


class MazeVectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` hidden games, with the observations and the `info` of `MazeJax-v0` in arrays.

    As is usual in Gymnasium, the step after an episode's end ignores its action and begins the next episode.

    Args:
        num_envs: the number of games.
        family: as in `MazeJax-v0`, but not a grid world.
        split: `train`, `valid` or `test`, which share no layout.
        max_steps: the budget. The default is each maze's own, or else the usual one for its size.
        pool_size: how many mazes are generated beforehand, for the episodes to draw from.
        pool_seed: the seed of those mazes.
        max_episode_steps: Gymnasium's name for the budget. If both are given, the shorter holds.
    """

    metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP, "render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        family: str | Maze = "3x3-keys",
        *,
        split: str = "train",
        max_steps: int | None = None,
        pool_size: int | None = None,
        pool_seed: int = 0,
        max_episode_steps: int | None = None,
    ) -> None:
        if is_grid_world(family):
            raise InputError("MazeJaxVec-v0 plays mazes; for a grid world, give make_vec the id MazeJax-v0")
        self.num_envs = convert("num_envs", int, num_envs, 1, _MAX_GAMES + 1)
        budget = min((steps for steps in (max_steps, max_episode_steps) if steps is not None), default=None)
        self._game, splits_N = open_pool(family, split, budget, pool_size, pool_seed)
        self.actions = self._game.actions
        self.single_action_space = gymnasium.spaces.Discrete(len(self.actions))
        self.single_observation_space = gymnasium.spaces.Box(0.0, 1.0, (self._game.num_features,), np.float32)
        self.action_space = gymnasium.vector.utils.batch_space(self.single_action_space, self.num_envs)
        self.observation_space = gymnasium.vector.utils.batch_space(self.single_observation_space, self.num_envs)

        mazes = jax.device_get(self._game.shown.mazes)
        listed = [take(mazes, index).actions if mazes.has_gear else self.actions for index in range(len(splits_N))]
        self._masks_NA = np.array([[word in words for word in self.actions] for words in listed], np.int8)
        self._splits_N = _SPLIT_NAMES[splits_N]
        openings = map(opening_text, mazes.size, mazes.start, np.asarray(self._game.budgets_N))
        self._openings_N = np.array(list(openings), object)
        self._carry: Tree = None

    @in_32_bits
    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[np.ndarray, Json]:
        """Begins an episode in every game, each on a random maze of the pool."""
        if options:
            raise InputError(f"reset takes no options, but got {list(options)}")
        super().reset(seed=convert("seed", int | None, seed, 0))
        seeds = self.np_random.integers(2**32, size=self.num_envs, dtype=np.uint32)
        self._carry, features, facts = _reset(self._game, seeds)
        return np.array(features), self._info(_Facts(*np.asarray(facts)))

    @in_32_bits
    def step(self, actions: Tree) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Json]:
        if self._carry is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        numbers = np.asarray(actions)
        if numbers.shape != (self.num_envs,):
            raise InputError(f"the actions have shape {numbers.shape}, but there are {self.num_envs} games")
        if numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= len(self.actions):
            numbers = np.asarray(as_actions(actions, 1, self.actions))  # The full check is slow, and names the fault.
        self._carry, features, packed = _step(self._game, self._carry, numbers.astype(np.int32))
        facts = _Facts(*np.asarray(packed))
        rewards = facts.reward.astype(np.float64)
        return np.array(features), rewards, facts.terminated > 0, facts.truncated > 0, self._info(facts)

    def _info(self, facts: _Facts) -> Json:
        values = {
            "text": self._texts(facts),
            "success": facts.success > 0,
            "is_success": facts.success > 0,
            "good": facts.good > 0,
            "maze": facts.level.astype(np.int64),
            "split": self._splits_N[facts.level],
            "action_mask": self._masks_NA[facts.level],
        }
        # Gymnasium pairs each key with a mask of the games that have it.
        return values | {f"_{key}": np.ones(self.num_envs, bool) for key in values}

    def _texts(self, facts: _Facts) -> np.ndarray:
        """Returns each game's words. The games share few sentences, so each is written once."""
        texts = self._openings_N[facts.level]
        has_acted = facts.action != NOTHING_YET
        told = np.stack([facts.action, facts.kind, facts.drift, facts.grenades])[:, has_acted]
        if told.size:
            codes = np.ravel_multi_index(tuple(told), told.max(1) + 1)
            _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
            sentences = [_step_text(*column) for column in told.T[first].tolist()]
            texts[has_acted] = np.array(sentences, object)[inverse]
        return texts


_step_text = functools.cache(step_text)


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0), out_axes=(0, 0, 1))
def _reset(game: HiddenEnv, seed: jax.Array) -> tuple[Tree, jax.Array, jax.Array]:
    return _for_host(*game.reset(jax.random.key(seed)))


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, 0), out_axes=(0, 0, 1))
def _step(game: HiddenEnv, carry: Tree, action: jax.Array) -> tuple[Tree, jax.Array, jax.Array]:
    state, has_ended = carry
    stepped = game.step(state, action)
    begun = game.begin(state.seed)
    return _for_host(*jax.tree.map(lambda new, old: jnp.where(has_ended, new, old), begun, stepped))


def _for_host(state: EnvState, outcome: HiddenTimeStep) -> tuple[Tree, jax.Array, jax.Array]:
    told = outcome.observation
    facts = _Facts(
        level=state.level,
        action=told.action,
        kind=told.event.kind,
        drift=told.event.drift,
        grenades=0 if told.grenades is None else told.grenades,
        reward=outcome.reward,
        terminated=outcome.terminated,
        truncated=outcome.truncated,
        success=outcome.success,
        good=outcome.good,
    )
    return (state, outcome.done), told.features(), jnp.stack([jnp.int32(fact) for fact in facts])
