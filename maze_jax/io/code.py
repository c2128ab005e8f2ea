"""Importing a user's own class or function."""

import importlib.util
import sys

from maze_jax.errors import InputError


def import_named(name: str) -> object:
    """What `package.module:name` names."""
    module, _, attribute = name.partition(":")
    try:
        if "" not in sys.path and not _is_on_path(module.partition(".")[0]):
            sys.path.append("")  # The `maze-jax` command then finds what `python -m` would: the current folder.
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"cannot load {name}: {error}") from None


def _is_on_path(package: str) -> bool:
    spec = None if package in sys.modules or not package else importlib.util.find_spec(package)
    return package in sys.modules or bool(spec and spec.origin)
