"""Where results go: standard output, as one JSON object or as text, and files."""

import argparse
import json
import os
from typing import Any

from etils import epath

from maze_jax.errors import InputError
from maze_jax.formats.guard import declare_output
from maze_jax.formats.storage import is_remote
from maze_jax.training import cluster
from maze_jax.training.run_folder import ENTRIES


def show(arguments: argparse.Namespace, result: dict[str, Any], text: str) -> None:
    if cluster.is_leader():
        print(json.dumps(result) if arguments.json else text, flush=True)


def new_file(name: str, arguments: argparse.Namespace) -> epath.Path:
    """The path of a file to write, refused if it exists without `--overwrite`."""
    path = epath.Path(name).expanduser()
    check_outside_runs(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not arguments.overwrite:
        raise InputError(f"{path} exists; add --overwrite to replace it")
    declare_output(path)
    return path


def check_outside_runs(path: epath.Path) -> None:
    """A run's own files are the input of every verb that opens it."""
    real = path if is_remote(path) else epath.Path(os.path.realpath(path))
    for entry in (real, *real.parents):
        if entry.name in ENTRIES and (entry.parent / "run.json").exists():
            raise InputError(f"{path} is part of the run in {entry.parent}, so it cannot be an output")
