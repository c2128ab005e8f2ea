"""The game as it is played: with the map hidden, and a budget of steps. N is the number of mazes in the pool."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from maze_jax.aliases import Tree
from maze_jax.env.arguments import in_32_bits
from maze_jax.env.cells import ALL_ACTIONS, Action, Tile
from maze_jax.env.episodes import MAX_STEPS, EnvState, MazeEnv, as_budget
from maze_jax.env.maze import Maze
from maze_jax.env.rules import CLASSIC_KINDS, Drift, Event, EventKind
from maze_jax.errors import InputError

NOTHING_YET = -1
FEATURES = len(Action) + CLASSIC_KINDS + len(Drift) + 8
BUDGET_FEATURE = FEATURES - 5  # Without gear, the index of the share of the budget that is left.
FEATURES_WITH_GEAR = len(ALL_ACTIONS) + len(EventKind) + len(Drift) + 11

# The budgets of the game's training stages, by the board's shorter and longer side.
_PUBLISHED_BUDGETS = {(3, 3): 70, (3, 4): 100, (4, 4): 160, (4, 5): 200, (4, 6): 250}


class HiddenObservation(struct.PyTreeNode):
    """All that the game tells a player, and so never the position or the map.

    Attributes:
        size, start: int32 [2], the board's rows and columns, and the first cell.
        budget: the steps that the episode may take, of which `steps` have been taken.
        action, event: the last action, as an index into `ALL_ACTIONS`, and what it came to. At first each is -1.
        has_key, has_treasure, has_exit_key: what the player has picked up.
        has_boat, grenades, charges: the same for gear. They are None in a pool that has no gear.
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
    has_boat: jax.Array | None = None
    grenades: jax.Array | None = None
    charges: jax.Array | None = None

    def features(self) -> jax.Array:
        """Returns the observation as float32 [..., 31], from 0 to 1, for a network.

        In order: the action, the event's kind and its drift, each one-hot; the three things carried; the share of the
        budget that is left; the start as shares of the size; and 1 over the size. With gear there are 62: the
        one-hots cover all actions and kinds, and the boat and 1 - 1 / (1 + n) of the grenades and charges come last.
        """
        has_gear = self.has_boat is not None
        action = jax.nn.one_hot(self.action, len(ALL_ACTIONS) if has_gear else len(Action))
        kind = jax.nn.one_hot(self.event.kind, len(EventKind) if has_gear else CLASSIC_KINDS)
        drift = jax.nn.one_hot(self.event.drift, len(Drift))
        # As bits of one number: a stack of the three would take a quarter of a step's time on a CPU.
        held = self.has_key + 2 * self.has_treasure + 4 * self.has_exit_key
        carried = (held[..., None] >> np.arange(3, dtype=np.int32)) & 1
        left = jnp.maximum(1 - self.steps / self.budget, 0)[..., None]
        parts = [action, kind, drift, carried, left, self.start / self.size, 1 / self.size]
        if self.has_boat is not None and self.grenades is not None and self.charges is not None:
            counts = jnp.stack([self.grenades, self.charges], -1)
            parts += [self.has_boat[..., None], counts / (1 + counts)]
        return jnp.concatenate(parts, -1, jnp.float32)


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
    num_actions: int = struct.field(pytree_node=False, default=len(Action))

    @property
    def actions(self) -> tuple[str, ...]:
        """The words of the actions that the game lists for the pool's mazes. `step` takes an index into them."""
        return self.shown.actions

    @property
    def num_features(self) -> int:
        """The length of an observation's `features()`."""
        return FEATURES_WITH_GEAR if self.shown.mazes.has_gear else FEATURES

    @classmethod
    @in_32_bits
    def create(
        cls, mazes: Maze, *, max_steps: int | Sequence[int] | None = None, auto_reset: bool = True
    ) -> "HiddenEnv":
        """Returns an environment on a pool of mazes. It works under `jit`.

        Args:
            mazes: one maze or a stack of them, as `jax.vmap` makes it.
            max_steps: the budget, or one for each maze. The default is each maze's own, or else the usual one.
            auto_reset: whether an episode that ends is followed at once by a new one.
        """
        shown = MazeEnv.create(mazes, max_steps=MAX_STEPS, auto_reset=auto_reset)
        count = len(shown.starts_N)
        if max_steps is None:
            budgets = budget_of(shown.mazes)
        elif isinstance(max_steps, jax.core.Tracer):
            budgets = jnp.broadcast_to(max_steps, count).astype(jnp.int32)
        elif not np.ndim(max_steps):
            budgets = jnp.full(count, as_budget(max_steps))  # type: ignore[arg-type]
        else:
            budgets = jnp.array([as_budget(steps) for steps in np.ravel(max_steps).tolist()])
            if len(budgets) != count:
                raise InputError(f"max_steps has {len(budgets):,} budgets, but the pool has {count:,} mazes")
        has_exit_key = jnp.any(shown.mazes.tiles == Tile.EXIT_KEY, (1, 2))
        return cls(shown.replace(auto_reset=False), budgets, has_exit_key, shown.auto_reset, shown.num_actions)

    @in_32_bits
    def reset(self, key: jax.Array) -> tuple[EnvState, HiddenTimeStep]:
        """Begins an episode on a random maze of the pool.

        Args:
            key: a JAX random key, which also picks the mazes of later episodes.
        """
        return self._first(self.shown.reset(key)[0])

    def begin(self, seed: jax.Array) -> tuple[EnvState, HiddenTimeStep]:
        """Begins the episode that follows another, more cheaply than `reset`.

        Args:
            seed: the `seed` of that one's state.
        """
        return self._first(self.shown.begin(seed))

    def _first(self, state: EnvState) -> tuple[EnvState, HiddenTimeStep]:
        no = jnp.bool_(False)
        observation = self._opening(state)
        return state, HiddenTimeStep(observation, observation, jnp.float32(0), no, no, no, no)

    @in_32_bits
    def step(self, state: EnvState, action: ArrayLike) -> tuple[EnvState, HiddenTimeStep]:
        """Returns the next state and the outcome.

        The state shows where the player is, so it is not for an agent to read.

        Args:
            state: from `reset`, or from an earlier step.
            action: an `Action`, or an index into `actions`.
        """
        state, outcome = self.shown.step(state, action)
        player = outcome.observation.player
        final = dataclasses.replace(
            self._opening(state),
            action=self.shown.action_number(action),
            event=outcome.observation.event,
            has_key=player.has_key,
            has_treasure=player.has_treasure,
            # Where no exit key is needed, the rules count one as carried, which would give the maze away.
            has_exit_key=player.has_exit_key & self.has_exit_key_N[state.level],
        )
        success = (outcome.reward > 0) & (state.steps <= final.budget)
        good = (outcome.reward > 0) & (state.steps <= final.budget // 2)
        truncated = (state.steps >= final.budget) & ~player.won
        observation = final
        if self.auto_reset:
            first = self.shown.begin(state.seed)
            fresh = first, self._opening(first)
            done = player.won | truncated
            state, observation = jax.tree.map(lambda a, b: jnp.where(done, a, b), fresh, (state, final))
        return state, HiddenTimeStep(observation, final, outcome.reward, player.won, truncated, success, good)

    def _opening(self, state: EnvState) -> HiddenObservation:
        """Returns the observation of a player who has not acted yet."""
        mazes = self.shown.mazes
        none = jnp.int32(NOTHING_YET)
        no = jnp.bool_(False)
        opening = HiddenObservation(
            size=mazes.size[state.level],
            start=mazes.start[state.level],
            budget=self.budgets_N[state.level],
            steps=state.steps,
            action=none,
            event=Event(none, none),
            has_key=no,
            has_treasure=no,
            has_exit_key=no,
        )
        if state.kit is None:
            return opening
        return opening.replace(has_boat=state.kit.has_boat, grenades=state.kit.grenades, charges=state.kit.charges)


def terrain_counts(maze: Maze) -> jax.Array:
    """Returns what the game tells at the start: the rivers, the cycles of pits, and the longest cycle's length."""
    pit_numbers = maze.drawn_tiles() - int(Tile.PIT) + 1
    counts = [jnp.sum(maze.tiles == Tile.MOUTH), jnp.sum(pit_numbers == 1), jnp.maximum(pit_numbers.max(), 0)]
    return jnp.array(counts, jnp.int32)


def budget_of(maze: Maze) -> Tree:
    """Returns the steps that a maze, or each maze of a stack, allows: its own budget, or else the usual one."""
    usual = usual_budget(maze.size)
    if maze.budget is None:
        return usual
    return usual.__array_namespace__().where(maze.budget > 0, maze.budget, usual)


def usual_budget(size_N2: Tree) -> Tree:
    """Returns the game's budget for the sizes that it has one for. Our rule for the rest is 10 a cell, at least 70."""
    xp = size_N2.__array_namespace__()
    cells = size_N2[..., 0] * size_N2[..., 1]
    budget = xp.where(cells <= 9, 70, 10 * cells)
    for (shorter, longer), published in _PUBLISHED_BUDGETS.items():
        budget = xp.where((size_N2.min(-1) == shorter) & (size_N2.max(-1) == longer), published, budget)
    return budget
