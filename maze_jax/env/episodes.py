"""The maze as an environment for reinforcement learning. Shapes: N mazes, C cells of the canvas."""

import dataclasses
import numbers

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from maze_jax.aliases import Tree
from maze_jax.env.arguments import as_actions, check_key, check_shapes, check_single, check_type, in_32_bits
from maze_jax.env.cells import ACTION_WORDS, ALL_ACTIONS
from maze_jax.env.maze import Maze
from maze_jax.env.paths import all_moves
from maze_jax.env.rules import (
    CLASSIC_KINDS,
    Drift,
    Event,
    EventKind,
    Kit,
    State,
    initial_kit,
    initial_state,
    meet,
    step,
)
from maze_jax.env.splits import scramble
from maze_jax.errors import InputError
from maze_jax.trees import take

MAX_STEPS = 2**31 - 1
_NO_EVENT = Event(np.int32(EventKind.EMPTY), np.int32(Drift.NONE))  # type: ignore[arg-type]

# A step of the classic rules is one lookup and a few operations on two int32s. From the highest bit to the lowest:
#
#   a player         | cell | flags: 4 |
#   a table's entry  | next cell | flags given: 4 | flags needed for that: 4 | event's kind: 4 | drift: 2 |
_FLAGS = ("has_key", "has_treasure", "has_exit_key", "won")
_WON = 1 << _FLAGS.index("won")
_FLAG_BITS = len(_FLAGS)
_FLAG_MASK = (1 << _FLAG_BITS) - 1
_DRIFT_MASK = 0b11
_KIND_MASK = 0b1111
_KIND_SHIFT = 2
_NEEDS_SHIFT = 6
_GIVES_SHIFT = _NEEDS_SHIFT + _FLAG_BITS
_CELL_SHIFT = _GIVES_SHIFT + _FLAG_BITS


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
    """The state of an episode. `player` packs a cell and flags, `level` picks the maze, and `seed` the next one.

    Only a pool with a boat, grenades or a flashlight has a `kit`.
    """

    player: jax.Array
    level: jax.Array
    steps: jax.Array
    seed: jax.Array
    kit: Kit | None = None


class MazeEnv(struct.PyTreeNode):
    """Episodes on a pool of mazes. It is a pytree: pass it to a jitted function, and `vmap` over states.

    Under `vmap` every step pays for a reset, so a reset draws from the pool instead of generating a maze.
    An action is an index into `actions`, the words that the game lists for the pool's mazes.
    """

    mazes: Maze
    moves_NC4: jax.Array
    starts_N: jax.Array
    max_steps: int = struct.field(pytree_node=False)
    auto_reset: bool = struct.field(pytree_node=False)
    actions: tuple[str, ...] = struct.field(pytree_node=False, default=ACTION_WORDS)
    num_actions: int = struct.field(pytree_node=False, default=len(ACTION_WORDS))

    @property
    def num_players(self) -> int:
        """The number of values that a state's `player` can take."""
        return self.moves_NC4.shape[1] << _FLAG_BITS

    @classmethod
    @in_32_bits
    def create(cls, mazes: Maze, *, max_steps: int = 200, auto_reset: bool = True) -> "MazeEnv":
        """Returns an environment on a pool of mazes. It works under `jit`.

        Args:
            mazes: one maze or a stack of them, as `jax.vmap` makes it.
            max_steps: an episode is truncated after so many.
            auto_reset: whether an episode that ends is followed at once by a new one.
        """
        check_type("the pool", mazes, Maze)
        max_steps = as_budget(max_steps)
        if not isinstance(auto_reset, int | np.bool_):
            raise InputError(f"auto_reset is {auto_reset!r}, but must be True or False")
        actions = mazes.actions
        mazes = jax.tree.map(jnp.asarray, mazes)
        if mazes.tiles.ndim == 2:
            mazes = jax.tree.map(lambda array: array[None], mazes)
        if mazes.tiles.ndim != 3 or not len(mazes.tiles):
            raise InputError(f"the pool has shape {mazes.tiles.shape[:-2]}, but must be one row of mazes, at least one")
        check_shapes(mazes)
        # The table of moves is indexed with one int32.
        if 4 * mazes.tiles.size >= 1 << 31:
            raise InputError(f"the pool has {mazes.tiles.size:,} cells, but must have fewer than {1 << 29:,}")
        moves, starts = _fold_rules(mazes)
        return cls(mazes, moves, starts, max_steps, bool(auto_reset), actions, len(actions))

    @in_32_bits
    def reset(self, key: jax.Array) -> tuple[EnvState, TimeStep]:
        """Begins an episode on a random maze of the pool.

        Args:
            key: a JAX random key, which also picks the mazes of later episodes.
        """
        check_key(key)
        state = self.begin(jax.random.bits(key, dtype=jnp.uint32))
        observation = self._observe(state, jax.tree.map(jnp.asarray, _NO_EVENT))
        no = jnp.bool_(False)
        return state, TimeStep(observation, observation, jnp.float32(0), no, no)

    @in_32_bits
    def step(self, state: EnvState, action: ArrayLike) -> tuple[EnvState, TimeStep]:
        """Returns the next state and the outcome. Without `auto_reset`, a game that is won stands still.

        Args:
            state: from `reset`, or from an earlier step.
            action: an `Action`, or an index into `actions`.
        """
        check_type("the state", state, EnvState)
        check_single("the state", state.player, 0)
        advance = self._apply_rules if self.mazes.has_gear else self._look_up
        after, event = advance(state, self.action_number(action))
        won = (after.player & _WON) > 0
        wins = ((after.player ^ state.player) & _WON) > 0  # Only the winning step is rewarded.
        state = dataclasses.replace(after, steps=state.steps + 1)

        final_observation = self._observe(state, event)
        observation = final_observation
        done = won | (state.steps >= self.max_steps)
        if self.auto_reset:
            state = self._reset_if(done, state)
            done = state.steps == 0  # The same, but cheaper for whoever reads it.
            observation = self._observe(state, _select(done, _NO_EVENT, event))
        return state, TimeStep(observation, final_observation, jnp.float32(wins), won, done & ~won)

    def action_number(self, action: ArrayLike) -> jax.Array:
        """Returns an action's index in `ALL_ACTIONS`, which is what `maze_jax.step` takes.

        Args:
            action: an index into `actions`.
        """
        index = as_actions(action, 0, self.actions)
        if self.actions == ALL_ACTIONS[: len(self.actions)]:
            return index
        return jnp.array([ALL_ACTIONS.index(word) for word in self.actions])[index]

    def _look_up(self, state: EnvState, action: jax.Array) -> tuple[EnvState, Event]:
        """Steps through the table into which `create` folded the classic rules."""
        cell = state.player >> _FLAG_BITS
        flags = state.player & _FLAG_MASK
        index = (state.level * self.moves_NC4.shape[1] + cell) * 4 + action
        entry = _entry(self.moves_NC4.ravel(), index)

        next_cell = entry >> _CELL_SHIFT
        needs = (entry >> _NEEDS_SHIFT) & _FLAG_MASK
        gives = (entry >> _GIVES_SHIFT) & _FLAG_MASK
        gained = jnp.where((flags & needs) == needs, gives, 0)
        moved = (next_cell << _FLAG_BITS) | flags | gained

        # Only an agent that reads the event pays for this.
        empty_handed = Event(kind=(entry >> _KIND_SHIFT) & _KIND_MASK, drift=entry & _DRIFT_MASK)
        _, event = meet(_unpack_player(flags, columns=1), empty_handed)
        return dataclasses.replace(state, player=jnp.where(flags & _WON, state.player, moved)), event

    def _apply_rules(self, state: EnvState, action: jax.Array) -> tuple[EnvState, Event]:
        """Steps a maze with gear, whose moves depend on too much of the state to fit a table."""
        columns = self.mazes.canvas[1]
        player, event = step(take(self.mazes, state.level), _unpack_player(state.player, columns, state.kit), action)
        cell = player.position[0] * columns + player.position[1]
        return dataclasses.replace(state, player=_pack_player(cell, player), kit=player.kit), event

    def _reset_if(self, done: jax.Array, state: EnvState) -> EnvState:
        """Returns the next episode's first state if `done`, and else the state itself.

        XLA makes a loop for each field. Here each field follows from one before it, so that those loops do not all
        work out again whether the episode ended and which maze comes next.
        """
        steps = jnp.where(done, 0, state.steps)
        done = steps == 0
        fresh = self.begin(state.seed)
        level, seed, kit = _select(done, (fresh.level, fresh.seed, fresh.kit), (state.level, state.seed, state.kit))
        player = jnp.where(done, _entry(self.starts_N, level), state.player)
        return EnvState(player, level, steps, seed, kit)

    def begin(self, seed: jax.Array) -> EnvState:
        """Returns the first state of the episode that follows another.

        Args:
            seed: the `seed` of that one's state.
        """
        level = (scramble(seed) % len(self.starts_N)).astype(jnp.int32)
        kit = initial_kit(take(self.mazes, level)) if self.mazes.has_gear else None
        # A full-period linear congruential step: a key's split would cost more than the rest of `step`.
        return EnvState(self.starts_N[level], level, jnp.int32(0), seed * 1664525 + 1013904223, kit)

    def _observe(self, state: EnvState, event: Event) -> Observation:
        maze = jax.tree.map(lambda array: array[state.level], self.mazes)
        return Observation(maze, _unpack_player(state.player, self.mazes.canvas[1], state.kit), event)


def as_budget(max_steps: float) -> int:
    """Returns `max_steps` as an int. Infinity becomes the most steps that a state can count."""
    if isinstance(max_steps, bool) or not isinstance(max_steps, numbers.Real) or not max_steps >= 1:
        raise InputError(f"max_steps is {max_steps!r}, but must be a number, at least 1")
    if max_steps < MAX_STEPS and max_steps % 1:
        raise InputError(f"max_steps is {max_steps}, but must be a whole number")
    return int(min(max_steps, MAX_STEPS))


def cell_of(player: int) -> int:
    """Returns the cell in a state's `player`, counted along the rows of the canvas."""
    return player >> _FLAG_BITS


def _entry(table: jax.Array, index: jax.Array) -> jax.Array:
    """Returns `table[index]`, without the operations that guard against an index out of range."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _select(condition: jax.Array, if_true: Tree, if_false: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def _pack_player(cell: jax.Array | int, state: State) -> jax.Array:
    player = jnp.int32(cell << _FLAG_BITS)
    for bit, name in enumerate(_FLAGS):
        player += getattr(state, name).astype(jnp.int32) << bit
    return player


def _unpack_player(player: jax.Array, columns: int, kit: Kit | None = None) -> State:
    position = jnp.stack(jnp.divmod(player >> _FLAG_BITS, columns))
    flags = {name: ((player >> bit) & 1) == 1 for bit, name in enumerate(_FLAGS)}
    return State(position, kit=kit, **flags)


@jax.jit
@jax.vmap
def _fold_rules(maze: Maze) -> tuple[jax.Array, jax.Array]:
    """Returns the table with an entry for each cell and action, and the packed player at the start."""
    ends_C4, events = all_moves(maze)
    gives, needs = jax.vmap(_flags_of_event)(jnp.arange(CLASSIC_KINDS))
    entries_C4 = (
        (ends_C4 << _CELL_SHIFT)
        | (gives[events.kind] << _GIVES_SHIFT)
        | (needs[events.kind] << _NEEDS_SHIFT)
        | (events.kind << _KIND_SHIFT)
        | events.drift
    )
    start_cell = maze.start[0] * maze.canvas[1] + maze.start[1]
    return entries_C4, _pack_player(start_cell, initial_state(maze))


def _flags_of_event(kind: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the flags that an event gives, and the fewest with which it gives them."""
    # Trying every inventory on `meet` keeps the rules in one place.
    inventories = jnp.arange(_WON)
    after, _ = meet(_unpack_player(inventories, columns=1), Event(kind, jnp.int32(0)))
    gained = _pack_player(0, after) & ~inventories
    return gained.max(), gained.argmax()
