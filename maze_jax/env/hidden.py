"""The game as it is played: with the map hidden, and a budget of steps. N is the number of mazes in the pool."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from maze_jax.aliases import Tree
from maze_jax.env.arguments import as_actions, in_32_bits
from maze_jax.env.cells import Action, Tile
from maze_jax.env.episodes import MOST_STEPS, EnvState, MazeEnv, as_budget
from maze_jax.env.maze import Maze
from maze_jax.env.rules import Drift, Event, EventKind
from maze_jax.errors import InputError

NOTHING_YET = -1
FEATURES = len(Action) + len(EventKind) + len(Drift) + 8


class HiddenObservation(struct.PyTreeNode):
    """All that the game tells a player, and so never the position or the map.

    Attributes:
        size, start: int32 [2], the board's rows and columns, and the first cell.
        budget: the steps that the episode may take, of which `steps` have been taken.
        action, event: the last action and what it came to. Before the first, each number is -1.
        has_key, has_treasure, has_exit_key: what the player has picked up.
    """

    size: jax.Array
    start: jax.Array
    budget: jax.Array
    steps: jax.Array
    action: jax.Array
    event: Event
    has_key: jax.Array
    has_treasure: jax.Array
    has_exit_key: jax.Array

    def features(self) -> jax.Array:
        """The same as float32 [..., 31], from 0 to 1, for a network.

        In order: the action, the event's kind and its drift, each one-hot; the three things carried; the share of the
        budget that is left; the start as shares of the size; and 1 over the size.
        """
        coded = ((self.action, Action), (self.event.kind, EventKind), (self.event.drift, Drift))
        carried = jnp.stack([self.has_key, self.has_treasure, self.has_exit_key], -1)
        left = jnp.maximum(1 - self.steps / self.budget, 0)[..., None]
        parts = [*(jax.nn.one_hot(number, len(kind)) for number, kind in coded), carried, left]
        return jnp.concatenate([*parts, self.start / self.size, 1 / self.size], -1, jnp.float32)


class HiddenTimeStep(struct.PyTreeNode):
    """The outcome of a step. After an automatic reset, `observation` opens the next episode.

    Attributes:
        final_observation: what this step told, before any reset.
        reward: 1 for the winning move, else 0.
        terminated: the player has won.
        truncated: the budget is spent without a win.
        success, good: the game's two scores: this step won within the budget, and within half of it.
    """

    observation: HiddenObservation
    final_observation: HiddenObservation
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    success: jax.Array
    good: jax.Array

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.truncated


class HiddenEnv(struct.PyTreeNode):
    """Episodes with the map hidden, on a pool of mazes. It is used as `MazeEnv` is."""

    shown: MazeEnv
    budgets_N: jax.Array
    has_exit_key_N: jax.Array
    auto_reset: bool = struct.field(pytree_node=False)

    num_actions = 4

    @classmethod
    @in_32_bits
    def create(
        cls, mazes: Maze, *, max_steps: int | Sequence[int] | None = None, auto_reset: bool = True
    ) -> "HiddenEnv":
        """An environment on a pool of mazes. It works under `jit`.

        Args:
            mazes: one maze or a stack of them, as `jax.vmap` makes it.
            max_steps: the budget, or one for each maze. The default is 70 steps up to 3x3, and else 10 a cell.
            auto_reset: whether an episode that ends is followed at once by a new one.
        """
        shown = MazeEnv.create(mazes, max_steps=MOST_STEPS, auto_reset=auto_reset)
        count = len(shown.starts_N)
        if max_steps is None:
            budgets = usual_budget(shown.mazes.size)
        elif isinstance(max_steps, jax.core.Tracer):
            budgets = jnp.broadcast_to(max_steps, count).astype(jnp.int32)
        elif not np.ndim(max_steps):
            budgets = jnp.full(count, as_budget(max_steps))  # type: ignore[arg-type]
        elif len(budgets := jnp.array(list(map(as_budget, np.ravel(max_steps).tolist())))) != count:
            raise InputError(f"max_steps has {len(budgets):,} budgets, but the pool has {count:,} mazes")
        has_exit_key = jnp.any(shown.mazes.tiles == Tile.EXIT_KEY, (1, 2))
        return cls(shown.replace(auto_reset=False), budgets, has_exit_key, shown.auto_reset)

    @in_32_bits
    def reset(self, key: jax.Array) -> tuple[EnvState, HiddenTimeStep]:
        """Begins an episode on a random maze of the pool.

        Args:
            key: a JAX random key, which also picks the mazes of later episodes.
        """
        state, no = self.shown.reset(key)[0], jnp.bool_(False)
        told = self._opening(state)
        return state, HiddenTimeStep(told, told, jnp.float32(0), no, no, no, no)

    @in_32_bits
    def step(self, state: EnvState, action: ArrayLike) -> tuple[EnvState, HiddenTimeStep]:
        """The next state and the outcome. The state shows where the player is, so it is not for an agent to read.

        Args:
            state: from `reset`, or from an earlier step.
            action: an `Action`, or its number.
        """
        state, outcome = self.shown.step(state, action)
        player = outcome.observation.player
        told = final = dataclasses.replace(
            self._opening(state),
            action=as_actions(action, 0),
            event=outcome.observation.event,
            has_key=player.has_key,
            has_treasure=player.has_treasure,
            # Where no exit key is needed, the rules count one as carried, which would give the maze away.
            has_exit_key=player.has_exit_key & self.has_exit_key_N[state.level],
        )
        success, good = ((outcome.reward > 0) & (state.steps <= most) for most in (final.budget, final.budget // 2))
        truncated = (state.steps >= final.budget) & ~player.won
        if self.auto_reset:
            fresh = (first := self.shown.begin(state.seed)), self._opening(first)
            state, told = jax.tree.map(lambda a, b: jnp.where(player.won | truncated, a, b), fresh, (state, final))
        return state, HiddenTimeStep(told, final, outcome.reward, player.won, truncated, success, good)

    def _opening(self, state: EnvState) -> HiddenObservation:
        mazes, none, no = self.shown.mazes, jnp.int32(NOTHING_YET), jnp.bool_(False)
        size, start, budget = (column[state.level] for column in (mazes.size, mazes.start, self.budgets_N))
        return HiddenObservation(size, start, budget, state.steps, none, Event(none, none), no, no, no)


def usual_budget(size_N2: Tree) -> Tree:
    """As in the game's published stages: 70 steps on 3x3, 160 on 4x4 and 200 on 4x5."""
    cells = size_N2[..., 0] * size_N2[..., 1]
    return cells.__array_namespace__().where(cells <= 9, 70, 10 * cells)
