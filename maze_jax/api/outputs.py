"""Where a result may be written. Call these under `io.guard.outputs_guarded`, before reading any input."""

import os
from pathlib import Path

from etils import epath

from maze_jax.errors import InputError
from maze_jax.io.guard import declare_output
from maze_jax.io.storage import as_path, is_remote
from maze_jax.runs.folder import ENTRIES


def output_path(name: object) -> epath.Path:
    """Returns the path of an output, which readers refuse from here on. It may not be one of a run's own files."""
    path = as_path("the output", name)
    # Both, since the link may be the name that was given, or a run's own `checkpoints/`.
    places = [path] if is_remote(path) else [Path(os.path.realpath(path)), Path(os.path.normpath(path))]
    for place in places:
        for entry in (place, *place.parents):
            if entry.name in ENTRIES and (entry.parent / "run.json").exists():
                raise InputError(f"{path} is part of the run in {entry.parent}, so it cannot be an output")
    declare_output(path)
    return path


def new_file(name: object, *, overwrite: bool) -> epath.Path:
    """Returns the path of a file to write. Without `overwrite`, it refuses one that exists."""
    path = output_path(name)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; add --overwrite to replace it")
    return path


def output_folder(name: object, *patterns: str) -> epath.Path:
    """Returns the path of a folder in which files that match the patterns will be written, replaced or removed."""
    folder = output_path(name)
    for pattern in patterns:
        declare_output(folder / pattern)  # It stands for the new files, which a folder of inputs must not gain.
        if folder.is_dir():
            for file in folder.glob(pattern):
                output_path(file)
    return folder
