"""Shortest paths and reachability. C is the number of cells on the canvas, row by row."""

import functools
import math
import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp

from maze_jax import platforms
from maze_jax.aliases import Tree
from maze_jax.env import bitboards
from maze_jax.env.cells import Side
from maze_jax.env.maze import Maze, cell_grid, only
from maze_jax.env.rules import Event, move

UNREACHABLE = 1 << 20
_MAX_UNROLLED = 32


@jax.jit  # The generator calls it three times, and it is traced once.
def distances(sides_HW4: jax.Array, origin: jax.Array) -> jax.Array:
    """Returns moves from `origin` to every cell through open sides, ignoring currents and pits."""
    rows, columns, _ = sides_HW4.shape
    canvas = rows, columns
    ways = [
        (bitboards.pack(sides_HW4[..., action] == Side.OPEN), offset)
        for action, offset in enumerate(bitboards.offsets(canvas))
    ]

    def widen(carry: tuple) -> tuple:
        front, seen, digits, moves = carry
        reached = (bitboards.shifted(front & is_open, offset) for is_open, offset in ways)
        front = functools.reduce(operator.or_, reached) & ~seen
        digits = [jnp.where((moves >> place) & 1, digit | front, digit) for place, digit in enumerate(digits)]
        return front, seen | front, digits, moves + 1

    # A breadth-first search on bitboards. Each binary digit of the distance is a set of cells too.
    first = bitboards.single(origin[0] * columns + origin[1], canvas)
    start = first, first, [jnp.zeros_like(first)] * (rows * columns).bit_length(), jnp.int32(1)
    _, seen, digits, _ = repeat_while(lambda carry: carry[0].any(), widen, start, rows * columns - 1)
    distance = sum(bitboards.unpack(digit, canvas) << place for place, digit in enumerate(digits))
    return jnp.where(bitboards.unpack(seen, canvas), distance, UNREACHABLE)


def transitions(maze: Maze) -> jax.Array:
    """Returns the cell where each action from each cell ends, as an index into C: [C, 4]."""
    return all_moves(maze)[0]


def all_moves(maze: Maze) -> tuple[jax.Array, Event]:
    """Returns `transitions`, and the event of each for a player with empty hands."""
    cells = jnp.asarray(cell_grid(maze.canvas)).reshape(-1, 2)
    ends, events = jax.vmap(jax.vmap(move, (None, None, 0)), (None, 0, None))(maze, cells, jnp.arange(4))
    return ends[..., 0] * maze.canvas[1] + ends[..., 1], events


def actions_to(goal_C: jax.Array, transitions_C4: jax.Array) -> jax.Array:
    """Returns the fewest actions from every cell to a goal cell, with currents and pits."""
    return until_settled(
        lambda needed_C: jnp.minimum(needed_C, needed_C[transitions_C4].min(-1) + 1),
        jnp.where(goal_C, 0, UNREACHABLE),
    )


def reachable(maze: Maze, transitions_C4: jax.Array) -> jax.Array:
    """Marks the cells where some walk from the start ends."""
    return until_settled(
        lambda seen_C: seen_C.at[transitions_C4].max(jnp.broadcast_to(seen_C[:, None], transitions_C4.shape)),
        only(maze.start, maze.canvas).ravel(),
    )


def until_settled(update: Callable[[jax.Array], jax.Array], value: jax.Array, max_trips: float = math.inf) -> jax.Array:
    """Applies `update` until it changes nothing, which the caller may know to happen within `max_trips`."""

    def once(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        updated = update(carry[0])
        return updated, jnp.any(updated != carry[0])

    return repeat_while(lambda carry: carry[1], once, (value, jnp.bool_(True)), max_trips)[0]


def repeat_while(
    goes_on: Callable[[Tree], jax.Array], update: Callable[[Tree], Tree], value: Tree, max_trips: float
) -> Tree:
    """Runs a loop that is done within `max_trips`, and whose result further trips would not change.

    A GPU asks the host after each trip of a loop of unknown length, so on a small board it takes all the trips.
    """
    if max_trips <= _MAX_UNROLLED and platforms.choices().saves_launches:
        return jax.lax.fori_loop(0, int(max_trips), lambda _, value: update(value), value, unroll=True)
    return jax.lax.while_loop(goes_on, update, value)
