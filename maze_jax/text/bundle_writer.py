"""Writing a maze as one of the game's own files, which `bundles.parse_bundle` reads back."""

import msgspec
import numpy as np

from maze_jax.aliases import Json, Tree
from maze_jax.env.cells import ACTION_WORDS, MAX_PITS, MOVES, Side, Tile, is_arrow
from maze_jax.env.hidden import budget_of
from maze_jax.env.maze import may_use
from maze_jax.env.stages.config import StageConfig
from maze_jax.errors import InputError
from maze_jax.text.bundles import FORMAT

_OBJECT_NAMES = {Tile.KEY: "key", Tile.CHEST: "treasure", Tile.EXIT_KEY: "exit_key"}
_EMPTY_HANDS = {
    "has_treasure": False,
    "has_key": False,
    "has_exit_key": False,
    "has_boat": False,
    "grenades": 0,
    "flashlight": 0,
    "blown": [],
}


def bundle_of(maze: Tree, stage: StageConfig | None = None) -> Json:
    """The JSON of one NumPy maze. Without its stage, `config.systems` names only its exit key and gear."""
    rows, columns = maze.size.tolist()
    exits = np.argwhere(maze.sides == Side.EXIT).tolist()
    if not exits:
        raise InputError("the maze has no exit, which a bundle needs")
    *exit_cell, exit_way = exits[0]
    walls = []
    for *cell, way in np.argwhere(maze.sides == Side.WALL).tolist():
        walls.append([cell, (cell + MOVES[way]).tolist()])
    has_exit_key = bool(np.any(maze.tiles == Tile.EXIT_KEY))
    return {
        "format": FORMAT,
        "config": {
            "version": 1,
            "metadata": {"max_steps": int(budget_of(maze))},
            "board": {"n": rows, "m": columns},
            "rng": {"seed": 0},  # The game's loader needs one. It does not reproduce the maze.
            "systems": msgspec.to_builtins(stage.systems) if stage else {"exit_key": has_exit_key, **_gear(maze)},
        },
        "generated": {
            "board": {
                "n": rows,
                "m": columns,
                "exit_edge": {"cell": exit_cell, "dir": ACTION_WORDS[exit_way]},
                "walls": sorted(walls),
                "features": {f"{row},{column}": [feature] for (row, column), feature in _features(maze).items()},
            },
            "start": {"pos": maze.start.tolist(), **_EMPTY_HANDS},
            "goal": {
                "require_key_for_treasure": False,  # As in the game's files, whose chests need their key all the same.
                "require_exit_key_to_leave": has_exit_key,
                "must_exit_after_treasure": True,
            },
        },
    }


def _gear(maze: Tree) -> Json:
    flashlight: Json = {"enabled": False}
    if may_use(maze.flashlight):
        flashlight = {"enabled": True, "charges": int(maze.flashlight.count)}
    return {
        "grenades": {"enabled": may_use(maze.grenades)},
        "boats": {"enabled": may_use(maze.boat)},
        "flashlight": flashlight,
    }


def _features(maze: Tree) -> dict[tuple[int, ...], Json]:
    features = _rivers(maze) | _pits(maze)
    for tile, name in _OBJECT_NAMES.items():
        features |= {cell: {"name": name} for cell in _cells(maze.tiles == tile)}
    if may_use(maze.boat) and maze.boat.cell[0] >= 0:
        features[tuple(maze.boat.cell.tolist())] = {"name": "boat"}
    if may_use(maze.grenades) and maze.grenades.cell[0] >= 0:
        features[tuple(maze.grenades.cell.tolist())] = {"name": "grenade_pack", "count": int(maze.grenades.count)}
    return features


def _rivers(maze: Tree) -> dict[tuple[int, ...], Json]:
    ways = {cell: maze.tiles[cell] - Tile.RIVER for cell in _cells(is_arrow(maze.tiles))}
    fed = {tuple((cell + MOVES[way]).tolist()) for cell, way in ways.items()}
    rivers: dict[tuple[int, ...], Json] = {}
    for cell, way in ways.items():
        rivers[cell] = {"name": "river", "kind": "body" if cell in fed else "source", "flow": ACTION_WORDS[way]}
    for cell in _cells(maze.tiles == Tile.MOUTH):
        rivers[cell] = {"name": "river", "kind": "mouth", "flow": None}
    return rivers


def _pits(maze: Tree) -> dict[tuple[int, ...], Json]:
    pits: dict[tuple[int, ...], Json] = {}
    cycles = 0
    for first in sorted(_cells(maze.tiles >= Tile.PIT), key=lambda cell: maze.tiles[cell]):
        cell = first
        index = 0
        while cell not in pits:
            after = maze.pits[(maze.tiles[cell] - Tile.PIT + 1) % MAX_PITS].tolist()
            pits[cell] = {"name": "pit", "next": after, "cycle_id": cycles, "idx_in_cycle": index}
            cell = tuple(after)
            index += 1
        cycles += index > 0
    return pits


def _cells(mask_HW: np.ndarray) -> list[tuple[int, ...]]:
    return [tuple(cell) for cell in np.argwhere(mask_HW).tolist()]
