"""Maze worlds and the neural networks that learn them, in JAX."""

import importlib
from typing import TYPE_CHECKING

from maze_jax.errors import InputError, MazeJaxError
from maze_jax.version import __version__ as __version__

if TYPE_CHECKING:
    from maze_jax.alphamaze.own_reward import PosedMaze
    from maze_jax.api.comparing import report
    from maze_jax.api.importing import import_run
    from maze_jax.api.mazes import generate_maze, read_mazes
    from maze_jax.api.playing import load_player, play
    from maze_jax.api.records import audit, check, generate_records, score_predictions, write_suite
    from maze_jax.api.run import Run, load_run
    from maze_jax.api.showing import show
    from maze_jax.api.sweeping import sweep
    from maze_jax.api.training import dry_run, train
    from maze_jax.api.walks import draw_batch, make_record
    from maze_jax.config.loading import presets
    from maze_jax.devices.cores import use_each_core
    from maze_jax.env import (
        ALL_ACTIONS,
        Action,
        EventKind,
        Gear,
        HiddenEnv,
        Maze,
        MazeEnv,
        initial_state,
        rollout,
        step,
    )
    from maze_jax.text.maps import parse_map, render_map
    from maze_jax.text.telling import tell

__all__ = [
    "ALL_ACTIONS",
    "Action",
    "EventKind",
    "Gear",
    "HiddenEnv",
    "InputError",
    "Maze",
    "MazeEnv",
    "MazeJaxError",
    "PosedMaze",
    "Run",
    "audit",
    "check",
    "draw_batch",
    "dry_run",
    "generate_maze",
    "generate_records",
    "import_run",
    "initial_state",
    "load_player",
    "load_run",
    "make_record",
    "parse_map",
    "play",
    "presets",
    "read_mazes",
    "render_map",
    "report",
    "rollout",
    "score_predictions",
    "show",
    "step",
    "sweep",
    "tell",
    "train",
    "use_each_core",
    "write_suite",
]
_MODULES = {
    "env": "ALL_ACTIONS Action EventKind Gear HiddenEnv Maze MazeEnv initial_state rollout step",
    "text.maps": "parse_map render_map",
    "text.telling": "tell",
    "config.loading": "presets",
    "devices.cores": "use_each_core",
    "api.mazes": "generate_maze read_mazes",
    "api.playing": "load_player play",
    "api.walks": "draw_batch make_record",
    "api.run": "Run load_run",
    "api.training": "dry_run train",
    "api.sweeping": "sweep",
    "api.records": "audit check generate_records score_predictions write_suite",
    "api.comparing": "report",
    "api.showing": "show",
    "api.importing": "import_run",
    "alphamaze.own_reward": "PosedMaze",
}


def __getattr__(name: str) -> object:
    """Imports at first use, so that `--help` need not wait for JAX, and neither product for the other."""
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"maze_jax.{module}"), name)
    raise AttributeError(f"module 'maze_jax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
