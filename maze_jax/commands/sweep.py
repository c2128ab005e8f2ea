"""The `sweep` verb."""

import argparse
import itertools
import re
import sys
from typing import Any, NamedTuple

from maze_jax.commands.process import start_jax
from maze_jax.commands.train import config_to_train
from maze_jax.config import Config, load_config
from maze_jax.config.loading import chosen_keys
from maze_jax.errors import InputError, RunError, about


class _Planned(NamedTuple):
    spec: str
    overrides: dict[str, Any]
    config: Config


def run(arguments: argparse.Namespace) -> int:
    planned = _plan(arguments)
    start_jax(arguments, *(each.config for each in planned.values()))
    import jax

    from maze_jax.commands.output import show
    from maze_jax.commands.report import curves_file, tabulate, write_curves
    from maze_jax.tasks import make_task
    from maze_jax.training.loop import train
    from maze_jax.training.run_folder import RunFolder

    picture = curves_file(arguments)
    folders, configs = {name: RunFolder(f"{arguments.out}/{name}") for name in planned}, {}
    for name, folder in folders.items():
        with about(name):
            configs[name] = config_to_train(*planned[name][:2], folder)
            folder.check_usable(configs[name])
    failures, ignored = {}, {}
    for number, (name, folder) in enumerate(folders.items(), 1):
        done = folder.finished(configs[name])
        print(f"Run {number} of {len(folders)}, {name}: {'done already' if done else 'training'}", file=sys.stderr)
        if done and not folder.saved_steps():
            print(f"maze-jax: {name}: its checkpoint is gone, so only its scores remain", file=sys.stderr)
            continue
        try:
            with about(name):  # A run that is done is still held to its data.
                ignored[name] = train(make_task(configs[name]), folder, chosen=chosen_keys(*planned[name][:2]))[
                    "ignored"
                ]
            if not done:
                jax.clear_caches()  # Else every run's programs stay in memory.
        except RunError as error:  # A model that diverges is a finding, and no reason to lose the night.
            failures[name] = str(error)
            print(f"maze-jax: {name}: {error}", file=sys.stderr)
    result, sheets, arms = tabulate([folder for folder in folders.values() if folder.exists()])
    text = "\n\n".join([*(sheet.markdown() for sheet in sheets), *write_curves(picture, arms)])
    show(arguments, result | {"failures": failures, "ignored": ignored}, text)
    return RunError.exit_status if failures else 0


def _plan(arguments: argparse.Namespace) -> dict[str, _Planned]:
    """Each run's config under its folder's name. Seeds vary slowest, so that a sweep cut short is still balanced."""
    if arguments.presets and ".py:" in arguments.config:
        raise InputError("give the presets in --presets or in --config, not in both")
    for flag, key in (("seeds", "seed"), ("sizes", "data.size")):
        if getattr(arguments, flag) and key in arguments.overrides:
            raise InputError(f"give --{flag} or --config.{key}, not both")
    planned: dict[str, _Planned] = {}
    presets = [f":{name.strip()}" for name in arguments.presets.split(",")] if arguments.presets else [""]
    for seed, size, preset in itertools.product(arguments.seeds or [None], arguments.sizes or [None], presets):
        changes = {key: value for key, value in (("seed", seed), ("data.size", size)) if value is not None}
        spec, overrides = arguments.config + preset, arguments.overrides | changes
        config = load_config(spec, overrides)
        if size is not None and any(getattr(config.data, key, None) for key in ("train_files", "root")):  # type: ignore[attr-defined]
            raise InputError("--sizes is for generated training sets, but this config trains on files")
        name = re.sub(r"[^\w.-]", "_", config.name) + f"-size{size}" * (size is not None) + f"-seed{config.seed}"
        if planned.setdefault(name, _Planned(spec, overrides, config)).config != config:
            raise InputError(f"two of the runs would have the folder {name}: give each preset its own config.name")
    return planned
