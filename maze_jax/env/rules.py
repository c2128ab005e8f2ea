"""The rules of the game: one step, and a walk as a scan of steps."""

import enum
from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from maze_jax.env.arguments import as_actions, check_maze, check_single, check_type
from maze_jax.env.cells import MAX_PITS, MOVES, OPPOSITE, Side, Tile, is_arrow
from maze_jax.env.maze import Maze
from maze_jax.errors import InputError


class EventKind(enum.IntEnum):
    """What a step came to. The game prints a sentence for each."""

    EMPTY = 0
    WALL = 1
    MONOLITH = 2
    KEY = 3
    CHEST_LOCKED = 4
    CHEST_OPENED = 5
    EXIT_KEY = 6
    NEEDS_TREASURE = 7
    NEEDS_EXIT_KEY = 8
    WIN = 9
    RIVER_SOURCE = 10
    RIVER = 11
    MOUTH = 12
    PIT = 13
    GAME_OVER = 14  # Any action after the win.


class Drift(enum.IntEnum):
    """How far a river carried the player."""

    NONE = 0
    ONE_TO_MOUTH = 1
    TWO = 2
    TWO_TO_MOUTH = 3


class Event(struct.PyTreeNode):
    """What the player observes of a step: an `EventKind` and a `Drift`."""

    kind: jax.Array
    drift: jax.Array


class State(struct.PyTreeNode):
    """The player. `has_exit_key` is true from the start in a maze that has no exit key."""

    position: jax.Array
    has_key: jax.Array
    has_treasure: jax.Array
    has_exit_key: jax.Array
    won: jax.Array


class Trajectory(struct.PyTreeNode):
    """The state after each action, and each action's event, along the first axis."""

    states: State
    events: Event


def initial_state(maze: Maze) -> State:
    """The player on the maze's start, with empty hands.

    Args:
        maze: one maze.
    """
    check_maze(maze)
    no = jnp.bool_(False)
    return State(jnp.asarray(maze.start), no, no, ~jnp.any(maze.tiles == Tile.EXIT_KEY), no)


def step(maze: Maze, state: State, action: ArrayLike) -> tuple[State, Event]:
    """The next state, and what the player observes. The winning move stays on its cell; later ones do nothing.

    Args:
        maze: one maze.
        state: from `initial_state`, or from an earlier step.
        action: an `Action`, or its number.
    """
    _check(maze, state)
    position, event = move(maze, state.position, as_actions(action, 0))
    return meet(state.replace(position=jnp.where(state.won, state.position, position)), event)


def move(maze: Maze, cell: jax.Array, action: jax.Array) -> tuple[jax.Array, Event]:
    """The half of a step that depends on the maze: the next cell, and the event for a player with empty hands."""
    chex.assert_shape([action, cell], [(), (2,)])
    maze = jax.tree.map(jnp.asarray, maze)
    side = maze.sides[cell[0], cell[1], action]
    moved = side == Side.OPEN
    entered = cell + moved * jnp.asarray(MOVES)[action]
    tile = _tile_at(maze, entered)

    drifted, drift = _drift(maze, entered, side != Side.EXIT)
    fell = moved & (tile >= Tile.PIT)
    position = jnp.where(fell, maze.pits[(tile - Tile.PIT + 1) % MAX_PITS], drifted)
    kind = _first_that_holds(
        (side == Side.WALL, EventKind.WALL),
        (side == Side.MONOLITH, EventKind.MONOLITH),
        (side == Side.EXIT, EventKind.NEEDS_TREASURE),
        (tile == Tile.KEY, EventKind.KEY),
        (tile == Tile.EXIT_KEY, EventKind.EXIT_KEY),
        (tile == Tile.CHEST, EventKind.CHEST_LOCKED),
        (is_arrow(tile) & _is_fed(maze, entered), EventKind.RIVER),
        (is_arrow(tile), EventKind.RIVER_SOURCE),
        (tile == Tile.MOUTH, EventKind.MOUTH),
        (fell, EventKind.PIT),
        otherwise=jnp.int32(EventKind.EMPTY),
    )
    return position, Event(kind, drift)


def meet(state: State, event: Event) -> tuple[State, Event]:
    """The half that depends on what the player carries: the new inventory, and what `move`'s event comes to."""
    at_key, at_exit_key, at_chest, at_exit = (
        event.kind == kind
        for kind in (EventKind.KEY, EventKind.EXIT_KEY, EventKind.CHEST_LOCKED, EventKind.NEEDS_TREASURE)
    )
    taken = (at_key & state.has_key) | (at_exit_key & state.has_exit_key) | (at_chest & state.has_treasure)
    kind = _first_that_holds(
        (state.won, EventKind.GAME_OVER),
        (taken, EventKind.EMPTY),
        (at_chest & state.has_key, EventKind.CHEST_OPENED),
        (at_exit & state.has_treasure & state.has_exit_key, EventKind.WIN),
        (at_exit & state.has_treasure, EventKind.NEEDS_EXIT_KEY),
        otherwise=event.kind,
    )
    state = state.replace(
        has_key=state.has_key | (kind == EventKind.KEY),
        has_treasure=state.has_treasure | (kind == EventKind.CHEST_OPENED),
        has_exit_key=state.has_exit_key | (kind == EventKind.EXIT_KEY),
        won=state.won | (kind == EventKind.WIN),
    )
    return state, Event(kind, jnp.where(kind == EventKind.GAME_OVER, int(Drift.NONE), event.drift))


def rollout(maze: Maze, actions: ArrayLike | Sequence[int], state: State | None = None) -> Trajectory:
    """The state and the event after each action.

    Args:
        maze: one maze.
        actions: a sequence of `Action`s, or of their numbers.
        state: where to begin, instead of the maze's start.
    """
    state = initial_state(maze) if state is None else state
    _check(maze, state)

    def advance(state: State, action: jax.Array) -> tuple[State, Trajectory]:
        state, event = step(maze, state, action)
        return state, Trajectory(state, event)

    return jax.lax.scan(advance, state, as_actions(actions, 1))[1]


def _check(maze: Maze, state: State) -> None:
    check_maze(maze)
    check_type("the state", state, State)
    check_single("the state", state.position, 1)
    if isinstance(state.position, jax.core.Tracer) or isinstance(maze.size, jax.core.Tracer):
        return
    if np.any((cell := np.asarray(state.position)) < 0) or np.any(cell >= np.asarray(maze.size)):
        raise InputError(f"the state's position {tuple(cell.tolist())} is off this maze's board")


def _first_that_holds(*cases: tuple[jax.Array, EventKind], otherwise: jax.Array) -> jax.Array:
    for holds, kind in reversed(cases):
        otherwise = jnp.where(holds, int(kind), otherwise)
    return otherwise


def _tile_at(maze: Maze, cell: jax.Array) -> jax.Array:
    return maze.tiles[cell[..., 0], cell[..., 1]]


def _is_fed(maze: Maze, cell: jax.Array) -> jax.Array:
    """Whether an arrow points at the cell."""
    points_back = _tile_at(maze, cell + MOVES) == Tile.RIVER + OPPOSITE
    return jnp.any(points_back & (maze.sides[cell[0], cell[1]] == Side.OPEN))


def _drift(maze: Maze, cell: jax.Array, flows: jax.Array) -> tuple[jax.Array, jax.Array]:
    cells = jnp.int32(0)
    for _ in range(2):
        tile = _tile_at(maze, cell)
        carried = flows & is_arrow(tile)
        cell += carried * jnp.asarray(MOVES)[(tile - Tile.RIVER) % 4]
        cells += carried
    two_to_mouth = (cells == 2) & (_tile_at(maze, cell) == Tile.MOUTH)
    return cell, jnp.where(two_to_mouth, int(Drift.TWO_TO_MOUTH), cells)
