"""The actions, and what a cell can hold or have on a side."""

import enum

import numpy as np

from maze_jax.aliases import Tree

MAX_PITS = 9


class Action(enum.IntEnum):
    """A move of one cell."""

    UP = 0
    DOWN = 1
    LEFT = 2
    RIGHT = 3


ACTION_WORDS = tuple(action.name.lower() for action in Action)
# The whole game numbers a look as `LOOK + direction`, and a bomb as `BOMB + direction`.
LOOK = 4
BOMB = 8
ALL_ACTIONS = tuple(verb + word for verb in ("", "look_", "bomb_") for word in ACTION_WORDS)
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)], np.int32)
OPPOSITE = np.array([Action.DOWN, Action.UP, Action.RIGHT, Action.LEFT], np.int32)


class Side(enum.IntEnum):
    """What a cell has on one side. Zero is the monolith, so that padding with zeros is solid rock."""

    MONOLITH = 0
    WALL = 1
    OPEN = 2
    EXIT = 3


class Tile(enum.IntEnum):
    """What a cell holds. An arrow is `RIVER + action`; pit k, counted from zero, is `PIT + k`."""

    EMPTY = 0
    KEY = 1
    CHEST = 2
    EXIT_KEY = 3
    MOUTH = 4
    RIVER = 5
    PIT = 9


def is_arrow(tile: Tree) -> Tree:
    return (tile >= int(Tile.RIVER)) & (tile < int(Tile.PIT))
