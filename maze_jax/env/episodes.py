"""The maze as an environment for reinforcement learning. Shapes: N mazes, C cells of the canvas."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from maze_jax.env.maze import Maze
from maze_jax.env.paths import all_moves
from maze_jax.env.rules import Drift, Event, EventKind, State, initial_state, meet
from maze_jax.env.splits import scramble
from maze_jax.errors import InputError

_HAS = ("has_key", "has_treasure", "has_exit_key", "won")
_NO_EVENT = Event(np.int32(EventKind.EMPTY), np.int32(Drift.NONE))  # type: ignore[arg-type]


class Observation(struct.PyTreeNode):
    """The maze, the player and the last step's event. Under `jit`, what an agent does not read costs nothing."""

    maze: Maze
    player: State
    event: Event


class TimeStep(struct.PyTreeNode):
    """The outcome of a step. After an automatic reset, `observation` opens the next episode.

    Attributes:
        final_observation: where this step led, before any reset. Bootstrap a truncated episode from it.
        reward: 1 for the winning move, else 0.
        terminated: the player has won.
        truncated: the episode has reached `max_steps` without a win.
    """

    observation: Observation
    final_observation: Observation
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.truncated


class EnvState(struct.PyTreeNode):
    """`player` packs a cell's index and four flags, `level` picks the maze, and `seed` the next one."""

    player: jax.Array
    level: jax.Array
    steps: jax.Array
    seed: jax.Array


class MazeEnv(struct.PyTreeNode):
    """Episodes on a pool of mazes. It is a pytree: pass it to a jitted function, and `vmap` over states.

    Under `vmap` every step pays for a reset, so a reset draws from the pool instead of generating a maze.
    """

    mazes: Maze
    moves_NC4: jax.Array
    starts_N: jax.Array
    max_steps: int = struct.field(pytree_node=False)
    auto_reset: bool = struct.field(pytree_node=False)

    num_actions = 4

    @classmethod
    def create(cls, mazes: Maze, *, max_steps: int = 200, auto_reset: bool = True) -> "MazeEnv":
        """From one maze or a stack of them, as `jax.vmap` makes it. It works under `jit`."""
        if max_steps < 1:
            raise InputError(f"max_steps is {max_steps}, but must be at least 1")
        mazes = jax.tree.map(jnp.asarray, mazes)
        if mazes.tiles.ndim == 2:
            mazes = jax.tree.map(lambda array: array[None], mazes)
        moves, starts = _fold_rules(mazes)
        return cls(mazes, moves, starts, max_steps, auto_reset)

    def reset(self, key: jax.Array) -> tuple[EnvState, TimeStep]:
        state = self._begin(jax.random.bits(key, dtype=jnp.uint32))
        observation, no = self._observe(state, jax.tree.map(jnp.asarray, _NO_EVENT)), jnp.bool_(False)
        return state, TimeStep(observation, observation, jnp.float32(0), no, no)

    def step(self, state: EnvState, action: jax.Array) -> tuple[EnvState, TimeStep]:
        """Takes one `Action`, modulo 4. Without `auto_reset`, a game that is won stands still."""
        chex.assert_shape([action, state.player], ())
        before, cells = self._unpack(state.player), self.moves_NC4.shape[1]
        index = (state.level * cells + (state.player >> 4)) * 4 + (jnp.int32(action) & 3)
        entry = self.moves_NC4.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        after, event = meet(before, Event(kind=entry >> 2 & 15, drift=entry & 3))
        player = _pack(jnp.where(before.won, state.player >> 4, entry >> 6), after)
        state = dataclasses.replace(state, player=player, steps=state.steps + 1)

        final = observation = self._observe(state, event)
        truncated = (state.steps >= self.max_steps) & ~after.won
        if self.auto_reset:
            fresh = self._begin(state.seed), _NO_EVENT
            state, shown = jax.tree.map(lambda a, b: jnp.where(after.won | truncated, a, b), fresh, (state, event))
            observation = self._observe(state, shown)
        return state, TimeStep(observation, final, jnp.float32(event.kind == EventKind.WIN), after.won, truncated)

    def _begin(self, seed: jax.Array) -> EnvState:
        level = (scramble(seed) % len(self.starts_N)).astype(jnp.int32)
        # A full-period linear congruential step: a key's split would cost more than the rest of `step`.
        return EnvState(self.starts_N[level], level, jnp.int32(0), seed * 1664525 + 1013904223)

    def _observe(self, state: EnvState, event: Event) -> Observation:
        maze = jax.tree.map(lambda array: array[state.level], self.mazes)
        return Observation(maze, self._unpack(state.player), event)

    def _unpack(self, player: jax.Array) -> State:
        position = jnp.stack(jnp.divmod(player >> 4, self.mazes.canvas[1]))
        return State(position, **{name: player >> bit & 1 == 1 for bit, name in enumerate(_HAS)})


def _pack(cell: jax.Array, state: State) -> jax.Array:
    return sum((getattr(state, name).astype(jnp.int32) << bit for bit, name in enumerate(_HAS)), cell << 4)


@jax.jit
@jax.vmap
def _fold_rules(maze: Maze) -> tuple[jax.Array, jax.Array]:
    """For each cell and action, the next cell, the event's kind and the drift in one number; and the first player."""
    ends_C4, events = all_moves(maze)
    first = _pack(maze.start[0] * maze.canvas[1] + maze.start[1], initial_state(maze))
    return ends_C4 << 6 | events.kind << 2 | events.drift, first
