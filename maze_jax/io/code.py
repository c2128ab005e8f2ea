"""Importing a user's own class or function."""

import importlib.util
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from maze_jax.errors import InputError
from maze_jax.io.guard import check_input


def import_named(name: str) -> object:
    """Returns what `package.module:name` names."""
    module, _, attribute = name.partition(":")
    for file in code_files(name):
        check_input(file)
    try:
        if "" not in sys.path and not _is_on_path(module.partition(".")[0]):
            sys.path.append("")  # The `maze-jax` command then finds what `python -m` would: the current folder.
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"cannot load {name}: {error}") from None


def code_files(name: str) -> list[Path]:
    """Returns the files that importing `package.module:name` runs, its packages first. Nothing is run to find them."""
    parts = name.partition(":")[0].split(".")
    places = [place or str(Path.cwd()) for place in (*sys.path, "")]
    files = []
    for depth, part in enumerate(parts, 1):
        module = sys.modules.get(".".join(parts[:depth]))
        if module:
            origin = getattr(module, "__file__", None)
        else:
            spec = PathFinder.find_spec(part, places) if part else None  # `importlib.util.find_spec` runs the packages.
            if not spec:
                break
            origin = spec.origin
        if origin:
            files.append(Path(origin))
            places = [str(Path(origin).parent)]
        else:  # A namespace package, whose own path would look its parent up among the imported modules.
            places = [str(Path(place, part)) for place in places]
    return files


def _is_on_path(package: str) -> bool:
    if package in sys.modules:
        return True
    spec = importlib.util.find_spec(package) if package else None
    return bool(spec and spec.origin)
