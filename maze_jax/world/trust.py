"""A run folder may be somebody else's, and names code: say what will run, and refuse what came with the folder."""

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from absl import logging
from etils import epath

from maze_jax.config.models import GATED_MEMORY
from maze_jax.config.registry import MODELS
from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError


def check_code(config: WorldConfig, folder: epath.Path, *, trust_code: bool) -> None:
    if config.model.name not in (*MODELS, GATED_MEMORY):
        _check("model", config.model.name, folder, trust_code)
    families = config.sets("families") + config.sets("eval_families")
    for name in dict.fromkeys(family.source for family in families if family.source and not family.is_pool):
        _check("generator", name, folder, trust_code)


def _check(role: str, name: str, folder: epath.Path, trust_code: bool) -> None:
    module = name.partition(":")[0]
    files = [] if module == "__main__" else _files_of(module)
    if not trust_code and (inside := next((file for file in files if _lies_in(file, Path(folder))), None)):
        raise InputError(
            f"the {role} {name} would run {inside}, which lies inside the run folder. "
            "Read it and, if you trust it, add --trust_code (in Python, trust_code=True)"
        )
    logging.warning("The run's %s is %s: running the code of %s.", role, name, " and ".join(map(str, files)) or module)


def _files_of(module: str) -> list[Path]:
    """What importing it would run, its packages first. `importlib.util.find_spec` would run those."""
    files, places = [], [place or str(Path.cwd()) for place in (*sys.path, "")]
    for part in module.split("."):
        if not part or not (spec := PathFinder.find_spec(part, places)):
            break
        files += [Path(spec.origin)] if spec.origin else []
        # Iterating a namespace package's own path would look its parent up among the imported modules.
        places = [str(Path(spec.origin).parent)] if spec.origin else [str(Path(place, part)) for place in places]
    return files


def _lies_in(file: Path, folder: Path) -> bool:
    """By any of its parents, so that no link leads around the check."""
    real = os.path.realpath(folder)
    return any(Path(os.path.realpath(path)).is_relative_to(real) for path in (file, *file.parents))
