"""The rules of the game: one step, and a walk as a scan of steps."""

import enum
from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from maze_jax.env import bitboards
from maze_jax.env.arguments import as_actions, check_maze, check_single, check_type
from maze_jax.env.cells import ACTION_WORDS, ALL_ACTIONS, BOMB, LOOK, MAX_PITS, MOVES, OPPOSITE, Side, Tile, is_arrow
from maze_jax.env.maze import Maze, with_fields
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
    # The rest need a boat, grenades or a flashlight.
    BOAT = 15
    GRENADES = 16
    NO_GRENADES = 17
    BOMB_MONOLITH = 18
    BOMB_NO_WALL = 19
    BOMB_WALL = 20
    NO_CHARGES = 21
    SEES_EMPTY = 22
    SEES_WALL = 23
    SEES_MONOLITH = 24
    SEES_EXIT = 25
    SEES_KEY = 26
    SEES_CHEST = 27
    SEES_EXIT_KEY = 28
    SEES_RIVER_SOURCE = 29
    SEES_RIVER = 30
    SEES_MOUTH = 31
    SEES_PIT = 32
    SEES_BOAT = 33
    SEES_GRENADES = 34


CLASSIC_KINDS = EventKind.GAME_OVER + 1

# A look sees what a first step there, with empty hands, would meet.
_SIGHTS = {
    EventKind.EMPTY: EventKind.SEES_EMPTY,
    EventKind.WALL: EventKind.SEES_WALL,
    EventKind.MONOLITH: EventKind.SEES_MONOLITH,
    EventKind.NEEDS_TREASURE: EventKind.SEES_EXIT,
    EventKind.KEY: EventKind.SEES_KEY,
    EventKind.CHEST_LOCKED: EventKind.SEES_CHEST,
    EventKind.EXIT_KEY: EventKind.SEES_EXIT_KEY,
    EventKind.RIVER_SOURCE: EventKind.SEES_RIVER_SOURCE,
    EventKind.RIVER: EventKind.SEES_RIVER,
    EventKind.MOUTH: EventKind.SEES_MOUTH,
    EventKind.PIT: EventKind.SEES_PIT,
    EventKind.BOAT: EventKind.SEES_BOAT,
    EventKind.GRENADES: EventKind.SEES_GRENADES,
}
_SIGHT_OF_KIND = np.array([_SIGHTS.get(kind, kind) for kind in EventKind], np.int32)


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


class Kit(struct.PyTreeNode):
    """What changes in a maze that has a boat, grenades or a flashlight.

    Attributes:
        has_boat: whether the player has found the boat.
        grenades, charges: the grenades in hand, and the looks that are left.
        found_pack: whether the player has been on the pack of grenades, which then reads as empty.
        blown: uint32 [K], a bit for each inner wall that was blasted: for each cell, the one below and the one right.
    """

    has_boat: jax.Array
    grenades: jax.Array
    charges: jax.Array
    found_pack: jax.Array
    blown: jax.Array


class State(struct.PyTreeNode):
    """The player. `has_exit_key` is true from the start in a maze that has no exit key. A classic maze has no `kit`."""

    position: jax.Array
    has_key: jax.Array
    has_treasure: jax.Array
    has_exit_key: jax.Array
    won: jax.Array
    kit: Kit | None = None


class Trajectory(struct.PyTreeNode):
    """The state after each action, and each action's event, along the first axis."""

    states: State
    events: Event


def initial_state(maze: Maze) -> State:
    """Returns the player on the maze's start, with empty hands.

    Args:
        maze: one maze.
    """
    check_maze(maze)
    no = jnp.bool_(False)
    return State(jnp.asarray(maze.start), no, no, ~jnp.any(maze.tiles == Tile.EXIT_KEY), no, initial_kit(maze))


def initial_kit(maze: Maze) -> Kit | None:
    """Returns the kit at the start of a game: nothing in hand but the flashlight's charges."""
    if not maze.has_gear:
        return None
    rows, columns = maze.canvas
    no = jnp.bool_(False)
    return Kit(
        has_boat=no,
        grenades=jnp.int32(0),
        charges=jnp.asarray(0 if maze.flashlight is None else maze.flashlight.count, jnp.int32),
        found_pack=no,
        blown=bitboards.pack(np.zeros((rows, 2 * columns), bool)),
    )


def step(maze: Maze, state: State, action: ArrayLike) -> tuple[State, Event]:
    """Returns the next state, and what the player observes. The winning move stays on its cell; later ones do nothing.

    Args:
        maze: one maze.
        state: from `initial_state`, or from an earlier step.
        action: an `Action`, or its number. A maze with gear takes any index into `ALL_ACTIONS`.
    """
    _check(maze, state)
    if maze.has_gear:
        return _step_with_gear(maze, state, as_actions(action, 0, ALL_ACTIONS))
    return _classic_step(maze, state, as_actions(action, 0))


@jax.jit  # So that it is traced once, however many programs and loops take a step.
def _classic_step(maze: Maze, state: State, action: jax.Array) -> tuple[State, Event]:
    position, event = move(maze, state.position, action)
    return meet(state.replace(position=jnp.where(state.won, state.position, position)), event)


def _step_with_gear(maze: Maze, state: State, action: jax.Array) -> tuple[State, Event]:
    """Works out a move, a look and a bomb in the action's direction, and keeps the one that was asked for."""
    maze = jax.tree.map(jnp.asarray, with_fields(maze))
    kit = state.kit
    assert kit is not None and maze.boat is not None and maze.grenades is not None
    direction = action % 4
    moves = (action < LOOK) & ~state.won
    looks = (action >= LOOK) & (action < BOMB) & ~state.won
    bombs = (action >= BOMB) & ~state.won

    side = maze.sides[*state.position, direction]
    wall = _wall_bit(state.position, direction, maze.canvas)
    is_blown = (side == Side.WALL) & bitboards.holds(kit.blown, wall)
    position, event = move(maze, state.position, direction, is_blown=is_blown, afloat=kit.has_boat)
    entered = event.kind == EventKind.EMPTY
    at_boat = entered & jnp.all(position == maze.boat.cell)
    at_pack = entered & jnp.all(position == maze.grenades.cell)

    # A look goes through a blown wall, but still shows an object that has been taken.
    seen = _first_that_holds(
        (at_boat, EventKind.BOAT),
        (at_pack, EventKind.GRENADES),
        otherwise=event.kind,
    )
    looked = jnp.where(kit.charges > 0, jnp.asarray(_SIGHT_OF_KIND)[seen], int(EventKind.NO_CHARGES))
    bombed = _first_that_holds(
        (kit.grenades == 0, EventKind.NO_GRENADES),
        (side == Side.WALL, EventKind.BOMB_WALL),
        (side == Side.OPEN, EventKind.BOMB_NO_WALL),
        otherwise=jnp.int32(EventKind.BOMB_MONOLITH),
    )
    walked = _first_that_holds(
        (at_boat & ~kit.has_boat, EventKind.BOAT),
        (at_pack & ~kit.found_pack, EventKind.GRENADES),
        otherwise=event.kind,
    )
    event = Event(
        kind=_computed_once(jnp.where(looks, looked, jnp.where(bombs, bombed, walked))),
        drift=jnp.where(moves, event.drift, int(Drift.NONE)),
    )
    state, event = meet(state.replace(position=jnp.where(moves, position, state.position)), event)
    event = event.replace(kind=_computed_once(event.kind))

    blasts = event.kind == EventKind.BOMB_WALL
    refills = moves & at_pack
    took_a_key = (event.kind == EventKind.KEY) | (event.kind == EventKind.EXIT_KEY)
    blast = bitboards.single(wall, (maze.canvas[0], 2 * maze.canvas[1]))
    kit = Kit(
        has_boat=kit.has_boat | (moves & at_boat),
        grenades=jnp.where(refills, jnp.maximum(kit.grenades, maze.grenades.count), kit.grenades - blasts),
        # The game empties the flashlight at either key, and says nothing of it.
        charges=jnp.where(took_a_key, 0, jnp.maximum(kit.charges - looks, 0)),
        found_pack=kit.found_pack | refills,
        blown=jnp.where(blasts, kit.blown | blast, kit.blown),
    )
    return state.replace(kit=kit), event


def _computed_once(kind: jax.Array) -> jax.Array:
    """Returns the same kind, by a lookup. XLA stores a lookup's result, but repeats plain arithmetic for each use."""
    kinds = jnp.arange(len(EventKind), dtype=jnp.int32)
    return kinds.at[kind].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _wall_bit(cell: jax.Array, direction: jax.Array, canvas: tuple[int, int]) -> jax.Array:
    """Returns a wall's place in `Kit.blown`, which is the same from both its sides."""
    row, column = cell + jnp.minimum(jnp.asarray(MOVES)[direction], 0)
    return 2 * (row * canvas[1] + column) + direction // 2


def move(
    maze: Maze, cell: jax.Array, action: jax.Array, *, is_blown: ArrayLike = False, afloat: ArrayLike = False
) -> tuple[jax.Array, Event]:
    """Returns the next cell, and the event for a player with empty hands: the half of a step that needs the maze.

    With `is_blown` the side ahead is open, and a player who is `afloat` does not drift.
    """
    chex.assert_shape([action, cell], [(), (2,)])
    maze = jax.tree.map(jnp.asarray, maze)
    side = maze.sides[cell[0], cell[1], action]
    if is_blown is not False:
        side = jnp.where(is_blown, int(Side.OPEN), side)
    moved = side == Side.OPEN
    entered = cell + moved * jnp.asarray(MOVES)[action]
    tile = _tile_at(maze, entered)

    flows = side != Side.EXIT
    if afloat is not False:
        flows &= jnp.logical_not(afloat)
    drifted, drift = _drift(maze, entered, flows)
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
    """Returns the new inventory, and what `move`'s event comes to: the half of a step that needs the inventory."""
    at_key = event.kind == EventKind.KEY
    at_exit_key = event.kind == EventKind.EXIT_KEY
    at_chest = event.kind == EventKind.CHEST_LOCKED
    at_exit = event.kind == EventKind.NEEDS_TREASURE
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
    """Returns the state and the event after each action.

    Args:
        maze: one maze.
        actions: a sequence of `Action`s, or of their numbers. A maze with gear takes any indices into `ALL_ACTIONS`.
        state: where to begin, instead of the maze's start.
    """
    state = initial_state(maze) if state is None else state
    _check(maze, state)

    def advance(state: State, action: jax.Array) -> tuple[State, Trajectory]:
        state, event = step(maze, state, action)
        return state, Trajectory(state, event)

    words = ALL_ACTIONS if maze.has_gear else ACTION_WORDS
    return jax.lax.scan(advance, state, as_actions(actions, 1, words))[1]


def _check(maze: Maze, state: State) -> None:
    check_maze(maze)
    check_type("the state", state, State)
    check_single("the state", state.position, 1)
    if maze.has_gear and state.kit is None:
        raise InputError("the maze has a boat, grenades or a flashlight, so its state must come from its initial_state")
    if isinstance(state.position, jax.core.Tracer) or isinstance(maze.size, jax.core.Tracer):
        return
    cell = np.asarray(state.position)
    if np.any(cell < 0) or np.any(cell >= np.asarray(maze.size)):
        raise InputError(f"the state's position {tuple(cell.tolist())} is off this maze's board")


def _first_that_holds(*cases: tuple[jax.Array, EventKind], otherwise: jax.Array) -> jax.Array:
    for holds, kind in reversed(cases):
        otherwise = jnp.where(holds, int(kind), otherwise)
    return otherwise


def _tile_at(maze: Maze, cell: jax.Array) -> jax.Array:
    return maze.tiles[cell[..., 0], cell[..., 1]]


def _is_fed(maze: Maze, cell: jax.Array) -> jax.Array:
    """Returns whether an arrow points at the cell."""
    points_back = _tile_at(maze, cell + MOVES) == Tile.RIVER + OPPOSITE
    return jnp.any(points_back & (maze.sides[cell[0], cell[1]] == Side.OPEN))


def _drift(maze: Maze, cell: jax.Array, flows: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the cell to which a current carries the player, at most two cells on, and the `Drift`."""
    cells = jnp.int32(0)
    for _ in range(2):
        tile = _tile_at(maze, cell)
        carried = flows & is_arrow(tile)
        cell += carried * jnp.asarray(MOVES)[(tile - Tile.RIVER) % 4]
        cells += carried
    two_to_mouth = (cells == 2) & (_tile_at(maze, cell) == Tile.MOUTH)
    return cell, jnp.where(two_to_mouth, int(Drift.TWO_TO_MOUTH), cells)
