"""Boards that a user has drawn, for any grid world."""

import os
import re

import numpy as np

from maze_jax.errors import InputError, about
from maze_jax.grid_worlds.base import GridWorld
from maze_jax.grid_worlds.checking import check_starts
from maze_jax.grid_worlds.levels import parse_levels, read_text, stack_levels
from maze_jax.grid_worlds.records import pad_rows, parse_map, to_grid
from maze_jax.grid_worlds.sokoban import Sokoban


def parse_boards(text: str, world: GridWorld) -> list[np.ndarray]:
    """Returns the grids of <MAP> blocks, of Sokoban's level formats, or else of maps between empty lines."""
    if "<MAP>" in text:
        maps = ["<MAP>" + block for block in text.split("<MAP>")[1:]]
    elif isinstance(world, Sokoban):
        return parse_levels(text)
    else:
        # A row of spaces may be floor, so only a line with nothing at all ends a map.
        blocks = re.split(r"\n\n+", re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))
        maps = [block.strip("\n") for block in blocks if block.strip()]
    if not maps:
        raise InputError("there is no map")
    grids = []
    for number, drawn in enumerate(maps, 1):
        with about(f"map {number}"):
            rows = parse_map(drawn)[0] if drawn.startswith("<MAP>") else pad_rows(drawn.split("\n"))
            grids.append(to_grid(rows, world.symbols))
    return grids


def read_boards(path: str | os.PathLike[str], world: GridWorld) -> np.ndarray:
    """Returns the boards of a file as one array [N, H, W]. Only Sokoban's may differ in size, and are then padded."""
    text = read_text(path)
    with about(path):
        grids = parse_boards(text, world)
        for number, grid in enumerate(grids, 1):
            if grid.shape != grids[0].shape and not isinstance(world, Sokoban):
                raise InputError(f"map {number} has the shape {grid.shape}, but the first has {grids[0].shape}")
        stack = stack_levels(grids)
        check_starts(world, stack, [f"map {number + 1}" for number in range(len(stack))])
    return stack
