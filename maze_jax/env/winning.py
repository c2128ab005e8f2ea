"""The goal of the game as a graph, whoever says how the player moves.

Shapes: C cells of the canvas, row by row; S states, which are each inventory on each cell, and last the win.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.env.cells import Side, Tile
from maze_jax.env.maze import Maze
from maze_jax.env.paths import transitions, until_settled

_KEY = 1
_TREASURE = 2
_EXIT_KEY = 4
_INVENTORIES = 8


class Goal(NamedTuple):
    """What a map says about winning, which is nothing about moving. The arrays are JAX's or NumPy's."""

    start: Tree
    key_C: Tree
    chest_C: Tree
    exit_key_C: Tree
    exit_C4: Tree

    @classmethod
    def of(cls, maze: Maze) -> "Goal":
        objects = (maze.tiles.ravel() == int(tile) for tile in (Tile.KEY, Tile.CHEST, Tile.EXIT_KEY))
        exit_C4 = maze.sides.reshape(-1, 4) == int(Side.EXIT)
        return cls(maze.start[0] * maze.canvas[1] + maze.start[1], *objects, exit_C4)  # type: ignore[call-arg]

    def graph(self, transitions_C4: Tree) -> tuple[Tree, Tree]:
        """Returns the first state, and the state [S, 4] that each action leads to."""
        xp = transitions_C4.__array_namespace__()
        cells = len(transitions_C4)
        held = np.arange(_INVENTORIES, dtype=np.int32)[:, None, None]
        key, chest, exit_key = (at[transitions_C4] for at in (self.key_C, self.chest_C, self.exit_key_C))
        found = _KEY * key + _TREASURE * (chest & (held & _KEY > 0)) + _EXIT_KEY * exit_key
        enters = transitions_C4 != np.arange(cells)[:, None]
        wins = self.exit_C4 & (held >= _TREASURE + _EXIT_KEY)
        won = _INVENTORIES * cells
        after = xp.where(wins, won, (held | found * enters) * cells + transitions_C4).reshape(-1, 4)
        first_inventory = _EXIT_KEY * ~self.exit_key_C.any()  # Where no exit key is needed, it counts as carried.
        return first_inventory * cells + self.start, xp.concatenate([after, xp.full((1, 4), won)])


def can_win(maze: Maze) -> jax.Array:
    """Returns whether any walk from the start wins, by the classic rules."""
    first, after_S4 = Goal.of(maze).graph(transitions(maze))
    return _leads_to_win(after_S4)[first]


def has_no_trap(maze: Maze) -> jax.Array:
    """Returns whether the game can still be won, whatever the player has done."""
    first, after_S4 = Goal.of(maze).graph(transitions(maze))
    return ~_leads_to(~_leads_to_win(after_S4), after_S4)[first]


def _leads_to_win(after_S4: jax.Array) -> jax.Array:
    return _leads_to(jnp.arange(len(after_S4)) == len(after_S4) - 1, after_S4)


def _leads_to(target_S: jax.Array, after_S4: jax.Array) -> jax.Array:
    """Marks the states from which some walk reaches a target."""
    return until_settled(lambda known_S: known_S | known_S[after_S4].any(1), target_S)
