"""The `train` verb."""

import argparse
import hashlib

from maze_jax.commands.process import start_jax
from maze_jax.config import Config, load_config
from maze_jax.config.resuming import defining_keys


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config, arguments.overrides)
    workdir = arguments.workdir or _default_workdir(config, arguments.config)
    start_jax(arguments)
    from maze_jax.analysis.summary import describe_training
    from maze_jax.commands.output import show
    from maze_jax.tasks import make_task
    from maze_jax.training.loop import train
    from maze_jax.training.run_folder import RunFolder

    folder = RunFolder(workdir)
    result = train(make_task(config), folder)
    result = result | {"data": folder.description()["facts"].get("data"), "workdir": str(folder.path)}
    show(arguments, result, describe_training(config, result))
    return 0


def _default_workdir(config: Config, spec: str) -> str:
    """The same command finds its folder again, and a command with other settings gets its own."""
    keys = defining_keys(config)
    changed = sorted(keys.items() - defining_keys(load_config(spec)).items())
    suffix = f"-{hashlib.sha256(repr(changed).encode()).hexdigest()[:8]}" if changed else ""
    return f"runs/{config.name}{suffix}"
