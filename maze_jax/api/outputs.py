"""Where a result may be written."""

import os

from etils import epath

from maze_jax.errors import InputError
from maze_jax.io.storage import as_path, is_remote
from maze_jax.training.run_folder import ENTRIES


def output_path(name: object) -> epath.Path:
    """Refuses a run's own files, which are the input of every verb that opens it."""
    path = as_path("the output", name)
    real = path if is_remote(path) else epath.Path(os.path.realpath(path))
    for entry in (real, *real.parents):
        if entry.name in ENTRIES and (entry.parent / "run.json").exists():
            raise InputError(f"{path} is part of the run in {entry.parent}, so it cannot be an output")
    return path


def new_file(name: object, *, overwrite: bool) -> epath.Path:
    """The path of a file to write, refused if it exists without `overwrite`."""
    path = output_path(name)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; add --overwrite to replace it")
    return path
