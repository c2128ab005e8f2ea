"""Training a run, and what it would cost."""

import os
from typing import NamedTuple

from absl import logging

from maze_jax.api.resuming import config_to_train, workdir_to_train
from maze_jax.api.run import Run
from maze_jax.config.loading import ConfigFile, Overrides, Spec, read_config
from maze_jax.devices import cluster
from maze_jax.env.arguments import in_32_bits
from maze_jax.errors import InputError
from maze_jax.io.guard import outputs_guarded
from maze_jax.io.storage import as_path
from maze_jax.runs.folder import RunFolder
from maze_jax.runs.ownership import trusting
from maze_jax.runs.state import RunState
from maze_jax.training import job
from maze_jax.training.estimate import Estimate, estimate
from maze_jax.training.loop import OnLog
from maze_jax.training.result import Result
from maze_jax.training.stored import with_weights
from maze_jax.training.task import Task, make_task


class Trained(NamedTuple):
    """A run after training. It has no `result` if `on_log` stopped it."""

    state: RunState
    task: Task
    result: Result | None


@in_32_bits
def train(
    config: Spec,
    workdir: str | os.PathLike[str] | None = None,
    overrides: Overrides | None = None,
    *,
    on_log: OnLog | None = None,
    profile: bool = False,
    trust_code: bool = False,
) -> Run:
    """Trains a model, or resumes its run, or finds it finished.

    Args:
        config: `FILE.py`, `FILE.py:PRESET`, or one of the reference implementation's TOML files.
        workdir: the run's folder. The default lies under `runs/`, and is the same for the same settings.
        overrides: dotted keys with their values, such as `{"model.width": 64}`.
        on_log: a function that is called with each row of `metrics.jsonl`, as a dictionary. If it returns True, the
            run is saved and stops at that step. Its model can be used, and the same call without the stop resumes it.
        profile: trace a few warm steps into the run's `profile/`.
        trust_code: import code that the config does not name: that of a `model.from_run` which you did not train.
    """
    state, task, result = train_in_folder(
        config, workdir, overrides, on_log=on_log, profile=profile, trust_code=trust_code
    )
    return Run(state, with_weights(task, state), result)


@in_32_bits
@outputs_guarded()
def train_in_folder(
    config: Spec,
    workdir: str | os.PathLike[str] | None,
    overrides: Overrides | None,
    *,
    on_log: OnLog | None = None,
    profile: bool = False,
    trust_code: bool = False,
) -> Trained:
    """Is `train` without reading the weights back, which for a large model takes time and memory."""
    if on_log is not None and not callable(on_log):
        raise InputError(f"on_log must be a function of one row of the log, not a {type(on_log).__name__}")
    overrides = {} if overrides is None else overrides
    file = read_config(config)
    if workdir in (None, ""):
        workdir = workdir_to_train(file, overrides)
    folder = RunFolder(as_path("the run's folder", workdir))
    folder.declare_outputs()
    with trusting(trust_code), folder.held() as state:
        task = make_task(config_to_train(file, overrides, state))
        foreign = _warn_of_foreign_keys(file)
        chosen = file.chosen_keys(overrides)
        state, ignored = job.train(task, folder, state, chosen=chosen, on_log=on_log, profile=profile)
    task = make_task(task.config, state.assets, state.provenance)  # What the run borrowed may be gone.
    result = Result.read(state, task)
    return Trained(state, task, result and result.replace(ignored=ignored + foreign))


@in_32_bits
def dry_run(config: Spec, overrides: Overrides | None = None, *, trust_code: bool = False) -> Estimate:
    """Returns the resolved config and its cost on this machine. It compiles, times a few steps, and writes nothing.

    Args:
        config: as in `train`.
        overrides: as in `train`.
        trust_code: as in `train`.
    """
    file = read_config(config)
    with trusting(trust_code):
        task = make_task(make_task(file.load(overrides)).resolved_config())
        foreign = _warn_of_foreign_keys(file)
        objective, ignored = job.prepare(task, file.chosen_keys(overrides or {}))
        return estimate(task, objective, ignored + foreign)


def _warn_of_foreign_keys(file: ConfigFile) -> list[str]:
    foreign = file.foreign_keys()
    if cluster.is_leader():
        for key, reason in foreign.items():
            logging.warning("%s has no effect: %s.", key, reason)
    return list(foreign)
