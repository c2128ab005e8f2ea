"""Training a run, and what it would cost."""

import os
from typing import NamedTuple

from absl import logging

from maze_jax.api.run import Run
from maze_jax.config.loading import ConfigFile, Overrides, Spec, read_config
from maze_jax.config.resuming import keys_added_since, without_newer_options
from maze_jax.config.schema import Config
from maze_jax.devices import cluster
from maze_jax.env.arguments import in_32_bits
from maze_jax.experiments.plan import default_workdir
from maze_jax.io.guard import outputs_guarded
from maze_jax.io.storage import as_path
from maze_jax.runs.folder import RunFolder
from maze_jax.runs.ownership import trusting
from maze_jax.training import loop
from maze_jax.training.estimate import Estimate, estimate
from maze_jax.training.result import Result
from maze_jax.training.stored import with_weights
from maze_jax.training.task import Task, make_task


class Trained(NamedTuple):
    folder: RunFolder
    task: Task
    result: Result


@in_32_bits
def train(
    config: Spec,
    workdir: str | os.PathLike[str] | None = None,
    overrides: Overrides | None = None,
    *,
    profile: bool = False,
    trust_code: bool = False,
) -> Run:
    """Trains a model, or resumes its run, or finds it finished.

    Args:
        config: `FILE.py`, `FILE.py:PRESET`, or one of the reference implementation's TOML files.
        workdir: the run's folder. The default lies under `runs/`, and is the same for the same settings.
        overrides: dotted keys with their values, such as `{"model.width": 64}`.
        profile: trace a few warm steps into the run's `profile/`.
        trust_code: import code that the config does not name: that of a `model.from_run` which you did not train.
    """
    folder, task, result = train_in_folder(config, workdir, overrides, profile=profile, trust_code=trust_code)
    return Run(folder, with_weights(task, folder), result)


@in_32_bits
@outputs_guarded()
def train_in_folder(
    config: Spec,
    workdir: str | os.PathLike[str] | None,
    overrides: Overrides | None,
    *,
    profile: bool = False,
    trust_code: bool = False,
) -> Trained:
    """As `train`, without reading the weights back, which for a large model takes time and memory."""
    overrides = {} if overrides is None else overrides
    file = read_config(config)
    if workdir in (None, ""):
        workdir = default_workdir(file, overrides)
    folder = RunFolder(as_path("the run's folder", workdir))
    folder.declare_outputs()
    with trusting(trust_code):
        task = make_task(config_to_train(file, overrides, folder))
        foreign = _warn_of_foreign_keys(file)
        stored = loop.train(task, folder, profile=profile, chosen=file.chosen_keys(overrides))
    task = make_task(task.config, folder.assets(), folder.provenance())  # What the run borrowed may be gone.
    result = Result.read(stored | {"ignored": stored["ignored"] + foreign}, task, folder)
    return Trained(folder, task, result)


@in_32_bits
def dry_run(config: Spec, overrides: Overrides | None = None, *, trust_code: bool = False) -> Estimate:
    """The resolved config, and its cost on this machine. It compiles, times a few steps, and writes nothing.

    Args:
        config: as in `train`.
        overrides: as in `train`.
        trust_code: as in `train`.
    """
    file = read_config(config)
    with trusting(trust_code):
        task = make_task(make_task(file.load(overrides)).resolved_config())
        foreign = _warn_of_foreign_keys(file)
        objective, ignored = loop.prepare(task, file.chosen_keys(overrides or {}))
        return estimate(task, objective, ignored + foreign)


def config_to_train(spec: Spec, overrides: Overrides, folder: RunFolder) -> Config:
    """Resolved. Where a preset has gained a key since a run began, or its model an option, the run goes on without."""
    file = read_config(spec)
    config = file.load(overrides)
    if not folder.holds_work() or folder.config().task != config.task:
        return make_task(config).resolved_config()
    chosen, stored = file.chosen_keys(overrides), folder.description()["config"]
    if kept := {key: value for key, value in keys_added_since(stored, config).items() if key not in chosen}:
        config = file.load(kept | {"steps": folder.config().steps} | dict(overrides))
    return without_newer_options(make_task(config).resolved_config(), config, folder.config())


def _warn_of_foreign_keys(file: ConfigFile) -> list[str]:
    foreign = file.foreign_keys()
    if cluster.is_leader():
        for key, reason in foreign.items():
            logging.warning("%s has no effect: %s.", key, reason)
    return list(foreign)
