"""Ways to choose the actions of a walk."""

import jax
import jax.numpy as jnp

from maze_jax.env.cells import Side, Tile
from maze_jax.env.maze import Maze
from maze_jax.env.paths import UNREACHABLE, actions_to, transitions
from maze_jax.env.rules import State, Trajectory, initial_state, step


def walk(
    key: jax.Array, maze: Maze, length: int, *, may_win: bool, greed: jax.Array | None = None
) -> tuple[jax.Array, Trajectory]:
    """Draws `length` actions and takes them.

    Actions are uniform, except that with chance `greed` the player heads for the next goal: the key, the
    chest, the exit key, the exit. Unless `may_win`, one of the other three actions replaces a winning one.
    """
    action_key, greed_key = jax.random.split(key)
    preferences = jax.random.uniform(action_key, (4 * length,)).reshape(length, 4)
    greedy = jnp.zeros(length, bool) if greed is None else jax.random.bernoulli(greed_key, greed, (length,))
    costs = None if greed is None else _costs_to_goals(maze)

    def advance(state: State, choice: tuple[jax.Array, jax.Array]) -> tuple[State, tuple[jax.Array, Trajectory]]:
        preference, is_greedy = choice
        if costs is not None:
            # The goal is the first thing that the player lacks, and at last the exit.
            goal = jnp.argmin(jnp.stack([state.has_key, state.has_treasure, state.has_exit_key, False]))
            cost = costs[goal, *state.position]
            # Preferences lie below 1, so a best action then always wins, and chance only breaks ties.
            preference += is_greedy & (cost == cost.min())
        if not may_win:
            wins = (maze.sides[*state.position] == Side.EXIT) & state.has_treasure & state.has_exit_key
            preference = jnp.where(wins, -1, preference)
        action = jnp.argmax(preference)
        state, event = step(maze, state, action)
        return state, (action.astype(jnp.int8), Trajectory(state, event))

    return jax.lax.scan(advance, initial_state(maze), (preferences, greedy))[1]


def _costs_to_goals(maze: Maze) -> jax.Array:
    """Returns the actions still needed after each action from each cell, for each goal, as [4, H, W, 4]."""
    table = transitions(maze)
    is_exit = maze.sides == Side.EXIT
    goals = jnp.stack([*(maze.tiles == tile for tile in (Tile.KEY, Tile.CHEST, Tile.EXIT_KEY)), is_exit.any(-1)])
    needed = jax.vmap(actions_to, (0, None))(goals.reshape(4, -1), table)
    costs = jnp.minimum(needed[:, table], UNREACHABLE).reshape(4, *maze.sides.shape)
    # Leaving by the exit does not change the cell, so the table cannot show that it is the best action there.
    return costs.at[3].set(jnp.where(is_exit, -1, costs[3]))
