"""The models that come with the package. `builtin:NAME` stands for the file `builtin/NAME.safetensors` in it."""

import os
from pathlib import Path

from etils import epath

from maze_jax.errors import InputError

BUILTIN_PREFIX = "builtin:"
SUFFIX = ".safetensors"
FOLDER = Path(__file__).parent.parent / "builtin"


def is_builtin(name: epath.PathLike) -> bool:
    return os.fspath(name).startswith(BUILTIN_PREFIX)


def is_model_file(path: epath.Path) -> bool:
    """Returns whether the name of a run stands for one file, which need not exist, and not for a folder."""
    return is_builtin(path) or path.is_file() or (path.suffix.lower() == SUFFIX and not path.is_dir())


def builtin_files() -> dict[str, Path]:
    """Returns each model's file by its name, such as `builtin:explorer`."""
    return {BUILTIN_PREFIX + file.stem: file for file in sorted(FOLDER.glob(f"*{SUFFIX}"))}


def builtin_file(name: str) -> Path:
    files = builtin_files()
    if name not in files:
        raise InputError(f"there is no {name!r:.60}; the package has {', '.join(files)}")
    return files[name]
