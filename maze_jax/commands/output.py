"""Where results go: standard output, as one JSON object or as text, and files."""

import argparse
import json
from typing import Any

from etils import epath

from maze_jax.errors import InputError
from maze_jax.training import cluster


def show(arguments: argparse.Namespace, result: dict[str, Any], text: str) -> None:
    if cluster.is_leader():
        print(json.dumps(result) if arguments.json else text, flush=True)


def new_file(name: str, arguments: argparse.Namespace) -> epath.Path:
    """The path of a file to write, refused if it exists without `--overwrite`."""
    path = epath.Path(name).expanduser()
    if path.exists() and not arguments.overwrite:
        raise InputError(f"{path} exists; add --overwrite to replace it")
    return path
