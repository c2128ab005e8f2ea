"""The `train` verb."""

import argparse
import contextlib
import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from maze_jax.commands.process import start_jax
from maze_jax.config import Config, load_config
from maze_jax.config.loading import chosen_keys
from maze_jax.config.resuming import defining_keys, keys_added_since
from maze_jax.errors import InputError

if TYPE_CHECKING:
    from maze_jax.training.run_folder import RunFolder


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config, arguments.overrides)
    workdir = arguments.workdir or _default_workdir(config, arguments.config)
    start_jax(arguments, config)
    from maze_jax.analysis.summary import describe_training, training_note
    from maze_jax.commands.output import show
    from maze_jax.tasks import make_task
    from maze_jax.training.loop import train
    from maze_jax.training.run_folder import RunFolder

    folder, chosen = RunFolder(workdir), chosen_keys(arguments.config, arguments.overrides)
    config = config_to_train(arguments.config, arguments.overrides, folder)
    result = train(make_task(config), folder, profile=arguments.profile, chosen=chosen)
    data = folder.facts().get("data")
    result = result | {"data": data, "workdir": str(folder.path)}
    if note := training_note(config, data):
        result["note"] = note
    show(arguments, result, describe_training(result))
    return 0


def config_to_train(spec: str, overrides: Mapping[str, Any], folder: "RunFolder") -> Config:
    """With its width matched. Where a preset has gained a key since a run began, that run goes on as it was set."""
    from maze_jax.models.cost import match_parameters

    config = load_config(spec, overrides)
    if folder.holds_work() and folder.config().task == config.task:
        chosen, newer = chosen_keys(spec, overrides), keys_added_since(folder.description()["config"], config)
        if kept := {key: value for key, value in newer.items() if key not in chosen}:
            config = load_config(spec, kept | {"steps": folder.config().steps} | dict(overrides))
    return match_parameters(config)


def _default_workdir(config: Config, spec: str) -> str:
    """The same command finds its folder again, and a command with other settings gets its own."""
    changed = _identity(config).items()
    with contextlib.suppress(InputError):  # The file may be valid only with its overrides.
        changed = dict(changed - _identity(load_config(spec)).items()).items()
    suffix = f"-{hashlib.sha256(repr(sorted(changed)).encode()).hexdigest()[:8]}" if changed else ""
    return f"runs/{config.name}{suffix}"


def _identity(config: Config) -> dict[str, Any]:
    return defining_keys(config) | {"steps": config.steps}
