"""The game's rules by name. A variant shows whether a player has learned the rules or was built around them."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from maze_jax.env.cells import MOVES, Tile
from maze_jax.env.maze import Maze
from maze_jax.env.rules import Drift, Event, State, step

Rules = Callable[[Maze, State, jax.Array], tuple[State, Event]]


def step_with_short_current(maze: Maze, state: State, action: jax.Array) -> tuple[State, Event]:
    """Steps a maze with gear as the game does, except that a current carries one cell less than its sentence says."""
    assert state.kit is not None
    after, event = step(maze, state, action)
    # With a boat, the player ends where the current would have taken hold.
    entered = step(maze, state.replace(kit=state.kit.replace(has_boat=jnp.bool_(True))), action)[0].position
    flow = jnp.asarray(MOVES)[(jnp.asarray(maze.tiles)[*entered] - Tile.RIVER) % 4]
    short = entered + flow * (event.drift != Drift.ONE_TO_MOUTH)
    return after.replace(position=jnp.where(event.drift == Drift.NONE, after.position, short)), event


RULES: dict[str, Rules] = {"game": step, "short_current": step_with_short_current}
