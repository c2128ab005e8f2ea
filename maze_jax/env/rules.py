"""The rules of the game: one step, and a walk as a scan of steps."""

import enum

import chex
import jax
import jax.numpy as jnp
from flax import struct

from maze_jax.env.maze import MAX_PITS, MOVES, OPPOSITE, Maze, Side, Tile, is_arrow


class EventKind(enum.IntEnum):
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
    no = jnp.bool_(False)
    return State(jnp.asarray(maze.start), no, no, ~jnp.any(maze.tiles == Tile.EXIT_KEY), no)


def step(maze: Maze, state: State, action: jax.Array) -> tuple[State, Event]:
    """Takes one `Action`. The winning move leaves the position on the last cell; later actions do nothing."""
    chex.assert_shape([action, state.position], [(), (2,)])
    maze = jax.tree.map(jnp.asarray, maze)
    side = maze.sides[state.position[0], state.position[1], action]
    moved = (side == Side.OPEN) & ~state.won
    at_exit = side == Side.EXIT
    entered = state.position + moved * jnp.asarray(MOVES)[action]
    tile = _tile_at(maze, entered)

    drifted, drift = _drift(maze, entered, ~at_exit & ~state.won)
    fell = moved & (tile >= Tile.PIT)
    position = jnp.where(fell, maze.pits[(tile - Tile.PIT + 1) % MAX_PITS], drifted)

    at_full_chest = (tile == Tile.CHEST) & ~state.has_treasure
    first_that_holds = [
        (state.won, EventKind.GAME_OVER),
        (side == Side.WALL, EventKind.WALL),
        (side == Side.MONOLITH, EventKind.MONOLITH),
        (at_exit & ~state.has_treasure, EventKind.NEEDS_TREASURE),
        (at_exit & ~state.has_exit_key, EventKind.NEEDS_EXIT_KEY),
        (at_exit, EventKind.WIN),
        ((tile == Tile.KEY) & ~state.has_key, EventKind.KEY),
        ((tile == Tile.EXIT_KEY) & ~state.has_exit_key, EventKind.EXIT_KEY),
        (at_full_chest & state.has_key, EventKind.CHEST_OPENED),
        (at_full_chest, EventKind.CHEST_LOCKED),
        (is_arrow(tile) & _is_fed(maze, entered), EventKind.RIVER),
        (is_arrow(tile), EventKind.RIVER_SOURCE),
        (tile == Tile.MOUTH, EventKind.MOUTH),
        (fell, EventKind.PIT),
    ]
    kind = jnp.int32(EventKind.EMPTY)
    for holds, candidate in reversed(first_that_holds):
        kind = jnp.where(holds, int(candidate), kind)

    state = State(
        position=position,
        has_key=state.has_key | (kind == EventKind.KEY),
        has_treasure=state.has_treasure | (kind == EventKind.CHEST_OPENED),
        has_exit_key=state.has_exit_key | (kind == EventKind.EXIT_KEY),
        won=state.won | (kind == EventKind.WIN),
    )
    return state, Event(kind, drift)


def rollout(maze: Maze, actions: jax.Array, state: State | None = None) -> Trajectory:
    """Takes the actions in turn, from `state` or from the maze's start."""
    chex.assert_rank(actions, 1)

    def advance(state: State, action: jax.Array) -> tuple[State, Trajectory]:
        state, event = step(maze, state, action)
        return state, Trajectory(state, event)

    return jax.lax.scan(advance, initial_state(maze) if state is None else state, actions)[1]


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
