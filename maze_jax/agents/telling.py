"""The game's side of `hearing`, for training: the same numbers, straight from the environment's arrays."""

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.agents.hearing import UNLISTED, Context
from maze_jax.env.hidden import terrain_counts
from maze_jax.env.maze import Maze
from maze_jax.env.rules import Drift, Event, EventKind, State, initial_state
from maze_jax.text.sentences import EVENTS

_SENTENCE_OF_EVENT = np.zeros((len(EventKind), len(Drift)), np.int32)
_SENTENCE_OF_EVENT[*np.transpose(EVENTS)] = np.arange(len(EVENTS))


def sentence_of(event: Event) -> jax.Array:
    """Returns the number that `sentence_number` gives the event's sentence."""
    return jnp.asarray(_SENTENCE_OF_EVENT)[event.kind, event.drift]


def context_of(maze: Maze, state: State) -> Context:
    """Returns what a player would have read from the game's messages. The maze has all its optional fields."""
    return Context(maze.size, maze.start, terrain_counts(maze), inventory_of(maze, state))


def inventory_of(maze: Maze, state: State) -> jax.Array:
    kit = state.kit
    assert kit and maze.boat and maze.grenades and maze.flashlight
    needs_exit_key = ~initial_state(maze).has_exit_key
    held = [state.has_key, state.has_treasure, state.has_exit_key, kit.has_boat, kit.grenades, kit.charges]
    listed = [True, True, needs_exit_key, maze.boat.enabled, maze.grenades.enabled, maze.flashlight.enabled]
    return jnp.where(jnp.array(listed), jnp.array(held, jnp.int32), UNLISTED)
