"""A stage's settings as arrays, so that one compiled generator serves every stage."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from maze_jax.env.maze import GEAR
from maze_jax.env.stages.config import StageConfig
from maze_jax.env.stages.table import STAGE_CONFIGS
from maze_jax.errors import InputError

SHORTEST_RIVER = 3
_NO_WALLS = 4.0  # A mean degree that every board is below.


class StageSettings(struct.PyTreeNode):
    """The settings of `generate_stage`. Most are named as in a bundle's `config.systems`.

    Attributes:
        size: rows and columns.
        budget: the stage's `max_steps`.
        river_length: the length that rivers are planned with, in cells.
        min_river_cells: rivers are laid again while they cover less. Zero for a stage without rivers.
        mean_degree: the open sides that a land cell keeps towards land, on average.
        detours_by_river: whether a wall may part land cells that a river still joins.
        river_walls: the walls between river and land, for each river cell.
        canvas: the shape of the generated arrays.
        gear: which of `boat`, `grenades` and `flashlight` the mazes have as fields. The others are None.
    """

    size: jax.Array
    budget: jax.Array
    density: jax.Array
    scatter: jax.Array
    river_length: jax.Array
    min_river_cells: jax.Array
    straight_bias: jax.Array
    adj_penalty: jax.Array
    source_dist_power: jax.Array
    mean_degree: jax.Array
    detours_by_river: jax.Array
    river_walls: jax.Array
    cycles: jax.Array
    cycle_len: jax.Array
    exit_key: jax.Array
    boat: jax.Array
    grenades: jax.Array
    extra_grenades: jax.Array
    max_walls_to_add: jax.Array
    flashlight: jax.Array
    charges: jax.Array
    canvas: tuple[int, int] = struct.field(pytree_node=False)
    gear: tuple[str, ...] = struct.field(pytree_node=False)


def settings_of(config: StageConfig) -> StageSettings:
    """Returns a stage's settings, as NumPy arrays."""
    rows, columns = config.board.n, config.board.m
    systems = config.systems
    walls = systems.walls
    rivers = systems.rivers
    pits = systems.pits_cfg
    # These two are rounded here, in the game's double precision.
    river_length = round((rows + columns) / 2 * rivers.mean_len)
    min_river_cells = int(rows * columns * rivers.density * (1 - rivers.scatter))
    whole = {
        "size": (rows, columns),
        "budget": config.metadata.max_steps,
        "river_length": max(SHORTEST_RIVER, river_length),
        "min_river_cells": max(SHORTEST_RIVER, min_river_cells) if rivers.enabled else 0,
        "cycles": pits.cycles if pits.enabled else 0,
        "cycle_len": pits.cycle_len if pits.enabled else 1,
        "extra_grenades": systems.grenades.extra_grenades,
        "max_walls_to_add": systems.grenades.max_walls_to_add,
        "charges": systems.flashlight.charges if systems.flashlight.enabled else 0,
    }
    real = {
        "density": rivers.density,
        "scatter": rivers.scatter,
        "straight_bias": rivers.straight_bias,
        "adj_penalty": rivers.adj_penalty,
        "source_dist_power": rivers.source_dist_power,
        "mean_degree": walls.target_mean_degree if walls.enabled else _NO_WALLS,
        "river_walls": walls.target_mean_river_walls if walls.enabled and walls.river_enabled else 0,
    }
    flags = {
        "detours_by_river": rivers.enabled and walls.nonriver_engine_enabled,
        "exit_key": systems.exit_key,
        "boat": systems.boats.enabled,
        "grenades": systems.grenades.enabled,
        "flashlight": systems.flashlight.enabled,
    }
    arrays: dict[str, Any] = {name: np.asarray(value, np.int32) for name, value in whole.items()}
    arrays |= {name: np.asarray(value, np.float32) for name, value in real.items()}
    arrays |= {name: np.asarray(value, np.bool_) for name, value in flags.items()}
    return StageSettings(**arrays, canvas=(rows, columns), gear=tuple(name for name in GEAR if flags[name]))


def stack_settings(stages: Sequence[StageSettings]) -> StageSettings:
    """Returns settings along a first axis, on the smallest canvas that holds them all and with the gear of any."""
    if not len(stages):
        raise InputError("at least one stage is needed")
    height, width = np.max([stage.canvas for stage in stages], 0).tolist()
    gear = tuple(name for name in GEAR if any(name in stage.gear for stage in stages))
    alike = [dataclasses.replace(stage, canvas=(height, width), gear=gear) for stage in stages]
    return jax.tree.map(lambda *rows: np.stack(rows), *alike)


def settings_at(stack: StageSettings, index: ArrayLike) -> StageSettings:
    """Returns one stage of a stack, or a stack for an array of indices. The index may be traced."""
    return jax.tree.map(lambda column: jnp.asarray(column)[index], stack)


STAGES = {name: settings_of(config) for name, config in STAGE_CONFIGS.items()}
