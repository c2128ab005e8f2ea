"""Maze worlds and the neural networks that learn them, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from maze_jax.errors import InputError, MazeJaxError

if TYPE_CHECKING:
    from maze_jax.api import Run, draw_batch, generate_maze, load_run, make_record
    from maze_jax.env import Action, EventKind, Maze, MazeEnv, initial_state, rollout, step
    from maze_jax.formats.maps import parse_map, render_map

__version__ = "0.1.0"
__all__ = [
    "Action",
    "EventKind",
    "InputError",
    "Maze",
    "MazeEnv",
    "MazeJaxError",
    "Run",
    "draw_batch",
    "generate_maze",
    "initial_state",
    "load_run",
    "make_record",
    "parse_map",
    "render_map",
    "rollout",
    "step",
]


def __getattr__(name: str) -> Any:
    """Imports at first use, so that `--help` need not wait for JAX."""
    if name not in __all__:
        raise AttributeError(f"module 'maze_jax' has no attribute {name!r}")
    modules = (importlib.import_module(f"maze_jax.{module}") for module in ("env", "formats.maps", "api"))
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
