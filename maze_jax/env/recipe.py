"""What a family's mazes are like, as arrays, so that one compiled generator serves a mix of families."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from flax import struct

from maze_jax.config.families import Family
from maze_jax.env.cells import MAX_PITS
from maze_jax.errors import InputError

_WALL_QUANTILES = 100
_CELLS_PER_RIVER = 14

# Measured on the released files. `spread` is fitted so that the mean distances match theirs.
_RELEASED: dict[str, dict[str, Any]] = {
    "3x3-keys": {"walls": [1], "apart": (1, 1, 2), "spread": (3.3, 1.5, 0.1)},
    "4x4-keys": {"walls": [7], "apart": (2, 2, 2), "spread": (3.3, 2.15, 0.5)},
    "4x5-keys": {"walls": [12], "apart": (1, 3, 2), "spread": (1.0, 1.4, -0.2), "exit_key": True},
    "3x3-rivers": {"walls": [0], "apart": (1, 1, 1), "spread": (0.4, 0.7, 1.6), "arrows": (2, 2)},
    "3x4-rivers": {
        "walls": np.repeat([2, 3, 4, 5, 6], [8, 34, 29, 19, 10]),
        "apart": (1, 1, 2),
        "spread": (2.5, 0.8, -0.3),
    },
    # No file has this one. With the most walls, a random player comes nearest to its rate in the game's stage.
    "4x5-mixed": {"walls": [12], "spread": (3.3, 2.15, 0.5)},
}


class Recipe(struct.PyTreeNode):
    """The settings of `generate`. A pair is a range, with both ends included.

    Attributes:
        size: rows and columns.
        walls: equally likely numbers of inner walls.
        rivers: how many rivers.
        arrows: how many arrows each river has before its mouth.
        pits: how many pits.
        exit_key: whether the maze has one.
        apart: the least distance from start to key, key to chest and chest to exit, where the board allows.
        spread: for the same three, a cell's chance grows with this power of the distance.
        canvas: the shape of the generated arrays.
        max_rivers, max_arrows, max_pits: loop bounds.
        winnable: whether a maze is drawn again if a player could get trapped in it. None if no maze of the mix is.
    """

    size: jax.Array
    walls: jax.Array
    rivers: jax.Array
    arrows: jax.Array
    pits: jax.Array
    exit_key: jax.Array
    apart: jax.Array
    spread: jax.Array
    canvas: tuple[int, int] = struct.field(pytree_node=False)
    max_rivers: int = struct.field(pytree_node=False)
    max_arrows: int = struct.field(pytree_node=False)
    max_pits: int = struct.field(pytree_node=False)
    winnable: jax.Array | None = None


def recipe_for(family: str) -> Recipe:
    """Returns what `generate` needs to make mazes of a family.

    Args:
        family: such as `3x4-rivers`.
    """
    parsed = Family.parse(family)
    if parsed.source:
        raise InputError(f"{family} is a world of your own, which has no recipe; draw from it with generate_maze")
    return jax.tree.map(lambda column: column[0], stack_recipes([parsed]))


def stack_recipes(families: Sequence[Family]) -> Recipe:
    """Returns recipes along a first axis, on the smallest canvas that holds them all."""
    rows = [_settings(family) for family in families]
    columns: dict[str, Any] = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    height, width = columns["size"].max(0).tolist()
    bounds: dict[str, Any] = {f"max_{name}": int(columns[name].max()) for name in ("rivers", "arrows", "pits")}
    # Without rivers and pits every move can be undone, so nobody is trapped.
    redrawn = [family.winnable and family.mechanics != "keys" for family in families]
    if any(redrawn):
        columns["winnable"] = np.array(redrawn)
    return Recipe(**columns, canvas=(height, width), **bounds)


def _settings(family: Family) -> dict[str, np.ndarray]:
    cells = family.rows * family.columns
    walls_of_a_tree = (family.rows - 1) * (family.columns - 1)
    settings: dict[str, Any] = {
        "size": (family.rows, family.columns),
        "walls": [round(0.75 * walls_of_a_tree)],
        "rivers": (0, 0),
        "arrows": (0, 0),
        "pits": (0, 0),
        "exit_key": False,
        "apart": (2, 2, 2),
        "spread": (1.5, 1.5, 0.5),
    }
    if family.mechanics in ("rivers", "mixed"):
        settings |= {"rivers": (max(1, round(cells / _CELLS_PER_RIVER)),) * 2, "arrows": (2, 3)}
    if family.mechanics == "mixed":
        settings |= {"pits": (2, 2), "exit_key": True}
    elif family.mechanics == "pits":
        settings |= {"pits": (2, min(max(cells // 6, 2), MAX_PITS))}
    elif family.mechanics == "varied":
        settings |= {"walls": range(walls_of_a_tree + 1), "rivers": (0, cells // 5), "arrows": (1, 5)}
        settings |= {"apart": (1, 1, 0), "spread": (0.0, 0.0, 0.0)}
    elif family.mechanics == "crowded":
        settings |= {"walls": range(walls_of_a_tree + 1), "rivers": (2, cells // 8), "arrows": (2, 8)}
        settings |= {"pits": (2, min(cells // 4, MAX_PITS)), "exit_key": True}
        settings |= {"apart": (1, 1, 0), "spread": (0.0, 0.0, 0.0)}
    settings |= _RELEASED.get(dataclasses.replace(family, winnable=False).name, {})
    walls = np.asarray(settings["walls"])
    # Every family gets as many wall counts, so that recipes stack.
    settings["walls"] = walls[np.arange(_WALL_QUANTILES) * len(walls) // _WALL_QUANTILES]
    types = {"exit_key": np.bool_, "spread": np.float32}
    return {name: np.asarray(value, types.get(name, np.int32)) for name, value in settings.items()}
