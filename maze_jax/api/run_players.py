"""Trained players: that of a run's folder, and those that come with the package."""

import importlib.resources
import json
from pathlib import Path

import safetensors
from absl import logging

from maze_jax.agents.task import TRAINED_LAYOUTS, PlayerTask
from maze_jax.aliases import Tree
from maze_jax.config.loading import freeze
from maze_jax.errors import InputError
from maze_jax.game.players import Player
from maze_jax.training.objective import Weights
from maze_jax.training.stored import StoredRun, open_run
from maze_jax.training.task import make_task

BUILTIN_PREFIX = "builtin:"
_BUILTINS = ("explorer",)


def player_of_run(name: str, *, trust_code: bool = False) -> Player:
    """Returns the player of a run's folder, or of `builtin:NAME`."""
    run = open_builtin(name) if name.startswith(BUILTIN_PREFIX) else open_run(name, trust_code=trust_code)
    return player_of(run)


def player_of(run: StoredRun) -> Player:
    if not isinstance(run.task, PlayerTask):
        raise InputError(
            f"a run of the {run.task.config.task} task cannot play the hidden game; train configs/explorer.py for that"
        )
    if run.task.config.data.rules != "game":
        logging.warning("The run learned the %s rules, and now plays by the game's.", run.task.config.data.rules)
    player: Tree = run.task.player(run.weights)
    player.trained_layouts = run.task.trained_layouts
    return player


def builtin_file(name: str) -> Path:
    """Returns the file of a player in the package. Its metadata has the `config`, and the `command` that made it."""
    if name.removeprefix(BUILTIN_PREFIX) not in _BUILTINS:
        raise InputError(f"there is no {name!r:.60}; the package has {BUILTIN_PREFIX}{', '.join(_BUILTINS)}")
    folder = Path(str(importlib.resources.files("maze_jax"))) / "builtin"
    return folder / f"{name.removeprefix(BUILTIN_PREFIX)}.safetensors"


def open_builtin(name: str) -> StoredRun:
    with safetensors.safe_open(builtin_file(name), "numpy") as file:
        config = freeze(json.loads(file.metadata()["config"]))
        parameters = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (it is no dictionary)
    assets = {TRAINED_LAYOUTS: parameters.pop(TRAINED_LAYOUTS).tobytes()}
    return StoredRun(make_task(config, assets), Weights(parameters, {}), config.steps)
