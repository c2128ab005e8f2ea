"""Training one run or many, and what a run would cost."""

import os
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence

import jax
from absl import logging

from maze_jax.api.run import Run
from maze_jax.config.loading import Overrides, Spec, chosen_keys, foreign_keys, load_config
from maze_jax.config.resuming import keys_added_since
from maze_jax.config.schema import Config
from maze_jax.env.arguments import in_32_bits
from maze_jax.errors import RunError, about
from maze_jax.experiments.plan import default_workdir, doubts_about_choosing, plan_sweep
from maze_jax.experiments.report import Comparison, choose, compare_runs
from maze_jax.io.storage import as_path
from maze_jax.training import cluster, loop
from maze_jax.training.estimate import Estimate, estimate
from maze_jax.training.result import Result
from maze_jax.training.run_folder import RunFolder
from maze_jax.training.stored import with_weights
from maze_jax.training.task import make_task


@in_32_bits
def train(
    config: Spec,
    workdir: str | os.PathLike[str] | None = None,
    overrides: Overrides | None = None,
    *,
    profile: bool = False,
) -> Run:
    """Trains a model, or resumes its run, or finds it finished.

    Args:
        config: `FILE.py`, `FILE.py:PRESET`, or one of the reference implementation's TOML files.
        workdir: the run's folder. The default lies under `runs/`, and is the same for the same settings.
        overrides: dotted keys with their values, such as `{"model.width": 64}`.
        profile: trace a few warm steps into the run's `profile/`.
    """
    overrides = {} if overrides is None else overrides
    folder = RunFolder(as_path("the run's folder", default_workdir(config, overrides) if workdir is None else workdir))
    task, foreign = make_task(config_to_train(config, overrides, folder)), _warn_of_foreign_keys(config)
    stored = loop.train(task, folder, profile=profile, chosen=chosen_keys(config, overrides))
    result = Result.read(stored | {"ignored": stored["ignored"] + foreign}, task, folder)
    return Run(
        folder, lambda: with_weights(make_task(task.config, folder.assets(), folder.provenance()), folder), result
    )


@in_32_bits
def dry_run(config: Spec, overrides: Overrides | None = None) -> Estimate:
    """The resolved config, and its cost on this machine. It compiles, times a few steps, and writes nothing.

    Args:
        config: as in `train`.
        overrides: as in `train`.
    """
    task, foreign = (
        make_task(make_task(load_config(config, overrides)).resolved_config()),
        _warn_of_foreign_keys(config),
    )
    objective, ignored = loop.prepare(task, chosen_keys(config, overrides or {}))
    return estimate(task, objective, ignored + foreign)


def sweep(
    config: Spec,
    out: str | os.PathLike[str] = "runs/sweep",
    *,
    presets: Sequence[str] = (),
    seeds: Sequence[int] = (),
    sizes: Sequence[int] = (),
    over: Mapping[str, Sequence[object]] | None = None,
    overrides: Overrides | None = None,
) -> Comparison:
    """Trains every combination that has not finished yet, and compares them.

    Args:
        config: as in `train`.
        out: gets a folder for each run.
        presets: of that file.
        seeds: each setting is trained with each.
        sizes: of the training set; 0 is the endless stream.
        over: config keys, each with the values to try. The runs are then compared on validation, and for each preset
            and size only the best has its test score shown.
        overrides: for every run.
    """
    planned, keys = (
        plan_sweep(config, presets, seeds, sizes, over, overrides),
        [key for key in over or () if key != "seed"],
    )
    for doubt in doubts_about_choosing(planned.values(), keys):
        logging.warning("%s.", doubt)
    folders, configs = {name: RunFolder(as_path("the sweep's folder", out) / name) for name in planned}, {}
    for name, folder in folders.items():
        with about(name):
            configs[name] = config_to_train(planned[name].spec, planned[name].overrides, folder)
            folder.check_usable(configs[name])
    failures, ignored = {}, {}
    for number, (name, folder) in enumerate(folders.items(), 1):
        done = folder.finished(configs[name])
        print(f"Run {number} of {len(folders)}, {name}: {'done already' if done else 'training'}", file=sys.stderr)
        if done and not folder.saved_steps():
            logging.warning("%s: its checkpoint is gone, so only its scores remain.", name)
            continue
        try:
            with about(name):  # A run that is done is still held to its data.
                result = train(planned[name].spec, folder.path, planned[name].overrides).result
            ignored[name] = result.ignored if result else ()
        except RunError as error:  # A model that diverges is a finding, and no reason to lose the night.
            failures[name] = str(error)
            logging.warning("%s: %s.", name, error)
        if not done:
            jax.clear_caches()  # Else every run's programs stay in memory.
    compared = compare_runs([x for x in folders.values() if x.exists()], split="valid" if keys else None, distinct=keys)
    contests = defaultdict(list)
    for arm in compared.arms if keys else ():
        contests[planned[next(iter(arm.runs.values())).path.name].contest].append(arm)
    return compared.replace(
        failures=failures, ignored=ignored, chosen=[choose(x, keys) for x in contests.values()] or None
    )


def config_to_train(spec: Spec, overrides: Overrides, folder: RunFolder) -> Config:
    """Resolved. Where a preset has gained a key since a run began, that run goes on as it was set."""
    config = load_config(spec, overrides)
    if folder.holds_work() and folder.config().task == config.task:
        chosen, newer = chosen_keys(spec, overrides), keys_added_since(folder.description()["config"], config)
        if kept := {key: value for key, value in newer.items() if key not in chosen}:
            config = load_config(spec, kept | {"steps": folder.config().steps} | dict(overrides))
    return make_task(config).resolved_config()


def _warn_of_foreign_keys(spec: Spec) -> list[str]:
    foreign = foreign_keys(spec)
    for key, reason in foreign.items() if cluster.is_leader() else ():
        logging.warning("%s has no effect: %s.", key, reason)
    return list(foreign)
