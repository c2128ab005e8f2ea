"""Shortest paths and reachability. C is the number of cells on the canvas, row by row."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from maze_jax.env.maze import Maze, Side, cell_grid, neighbours, only
from maze_jax.env.rules import initial_state, step

UNREACHABLE = 1 << 20


def distances(sides_HW4: jax.Array, origin: jax.Array) -> jax.Array:
    """Moves from `origin` to every cell through open sides, ignoring currents and pits."""
    passable = sides_HW4 == Side.OPEN

    def relax(distance_HW: jax.Array) -> jax.Array:
        beyond = jnp.where(passable, neighbours(distance_HW, UNREACHABLE), UNREACHABLE)
        return jnp.minimum(distance_HW, beyond.min(-1) + 1)

    return until_settled(relax, jnp.where(only(origin, (sides_HW4.shape[0], sides_HW4.shape[1])), 0, UNREACHABLE))


def transitions(maze: Maze) -> jax.Array:
    """The cell where each action from each cell ends, as an index into C: [C, 4]."""
    state = initial_state(maze)

    def destination(cell: jax.Array, action: jax.Array) -> jax.Array:
        row, column = step(maze, state.replace(position=cell), action)[0].position
        return row * maze.canvas[1] + column

    cells = jnp.asarray(cell_grid(maze.canvas)).reshape(-1, 2)
    return jax.vmap(jax.vmap(destination, (None, 0)), (0, None))(cells, jnp.arange(4))


def actions_to(goal_C: jax.Array, transitions_C4: jax.Array) -> jax.Array:
    """The fewest actions from every cell to a goal cell, with currents and pits."""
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


def until_settled(update: Callable[[jax.Array], jax.Array], value: jax.Array) -> jax.Array:
    """Applies `update` until it changes nothing."""

    def once(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        updated = update(carry[0])
        return updated, jnp.any(updated != carry[0])

    return jax.lax.while_loop(lambda carry: carry[1], once, (value, jnp.bool_(True)))[0]
