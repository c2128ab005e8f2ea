"""The world, in pure JAX. Every function takes one maze; `jax.vmap` makes the batch."""

from maze_jax.env.cells import ALL_ACTIONS, Action, Side, Tile
from maze_jax.env.episodes import EnvState, MazeEnv, Observation, TimeStep
from maze_jax.env.generate import generate
from maze_jax.env.hidden import HiddenEnv, HiddenObservation, HiddenTimeStep
from maze_jax.env.maze import Gear, Maze
from maze_jax.env.recipe import Recipe, recipe_for
from maze_jax.env.rules import Drift, Event, EventKind, Kit, State, Trajectory, initial_state, rollout, step
from maze_jax.env.splits import Split, split_of

__all__ = [
    "ALL_ACTIONS",
    "Action",
    "Drift",
    "EnvState",
    "Event",
    "EventKind",
    "Gear",
    "HiddenEnv",
    "HiddenObservation",
    "HiddenTimeStep",
    "Kit",
    "Maze",
    "MazeEnv",
    "Observation",
    "Recipe",
    "Side",
    "Split",
    "State",
    "Tile",
    "TimeStep",
    "Trajectory",
    "generate",
    "initial_state",
    "recipe_for",
    "rollout",
    "split_of",
    "step",
]
