"""The networks. A world model is one file and one line in `MODELS`."""

import importlib.util
import sys

from maze_jax.errors import InputError
from maze_jax.formats.tokens import Example
from maze_jax.models.base import Edit, Frames, Score, WorldModel, unchanged
from maze_jax.models.pointer import PointerModel

__all__ = ["Edit", "Example", "Frames", "PointerModel", "Score", "WorldModel", "model_class", "unchanged"]

MODELS = {
    "byte": "maze_jax.models.byte:ByteTransformer",
    "aux": "maze_jax.models.auxiliary:AuxiliaryTransformer",
    "spatial": "maze_jax.models.spatial:SpatialTransformer",
    "cellular": "maze_jax.models.cellular:Cellular",
}


def model_class(name: str) -> type[WorldModel]:
    """One of `MODELS`, or a user's own `package.module:Class`."""
    module, _, attribute = MODELS.get(name, name).partition(":")
    try:
        if name not in MODELS and "" not in sys.path and not _is_on_path(module.partition(".")[0]):
            sys.path.append("")  # The `maze-jax` command then finds what `python -m` would: the current folder.
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"config.model.name: cannot load {name}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, WorldModel)):
        raise InputError(f"config.model.name: {name} is not a subclass of maze_jax.models.WorldModel")
    return found


def _is_on_path(package: str) -> bool:
    spec = None if package in sys.modules or not package else importlib.util.find_spec(package)
    return package in sys.modules or bool(spec and spec.origin)
