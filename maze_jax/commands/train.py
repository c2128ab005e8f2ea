"""The `train` verb."""

import argparse
import contextlib
import hashlib
from typing import Any

from maze_jax.commands.process import start_jax
from maze_jax.config import Config, load_config
from maze_jax.config.resuming import defining_keys
from maze_jax.errors import InputError


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config, arguments.overrides)
    workdir = arguments.workdir or _default_workdir(config, arguments.config)
    start_jax(arguments, config)
    from maze_jax.analysis.summary import describe_training, training_note
    from maze_jax.commands.output import show
    from maze_jax.models.cost import match_parameters
    from maze_jax.tasks import make_task
    from maze_jax.training.loop import train
    from maze_jax.training.run_folder import RunFolder

    folder = RunFolder(workdir)
    result = train(make_task(match_parameters(config)), folder, profile=arguments.profile)
    data = folder.description()["facts"].get("data")
    result = result | {"data": data, "workdir": str(folder.path)}
    if note := training_note(config, data):
        result["note"] = note
    show(arguments, result, describe_training(result))
    return 0


def _default_workdir(config: Config, spec: str) -> str:
    """The same command finds its folder again, and a command with other settings gets its own."""
    changed = _identity(config).items()
    with contextlib.suppress(InputError):  # The file may be valid only with its overrides.
        changed = dict(changed - _identity(load_config(spec)).items()).items()
    suffix = f"-{hashlib.sha256(repr(sorted(changed)).encode()).hexdigest()[:8]}" if changed else ""
    return f"runs/{config.name}{suffix}"


def _identity(config: Config) -> dict[str, Any]:
    return defining_keys(config) | {"steps": config.steps}
