"""Training many runs, and choosing among them."""

import os
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence

import jax
from absl import logging

from maze_jax.api.resuming import config_to_train
from maze_jax.api.training import train_in_folder
from maze_jax.config.loading import Overrides, Spec
from maze_jax.errors import RunError, about
from maze_jax.experiments.plan import PlannedRun, plan_sweep
from maze_jax.experiments.report import Comparison, choose, compare_runs
from maze_jax.io.storage import as_path
from maze_jax.runs.folder import RunFolder
from maze_jax.runs.ownership import trusting
from maze_jax.runs.state import Stage


def sweep(
    config: Spec,
    out: str | os.PathLike[str] = "runs/sweep",
    *,
    presets: Sequence[str] = (),
    seeds: Sequence[int] = (),
    sizes: Sequence[int] = (),
    over: Mapping[str, Sequence[object]] | None = None,
    overrides: Overrides | None = None,
    trust_code: bool = False,
) -> Comparison:
    """Trains every combination that has not finished yet, and compares them.

    Args:
        config: the config file, as `train` takes it.
        out: the folder that gets a folder for each run.
        presets: the presets of that file to train.
        seeds: the seeds to train each setting with.
        sizes: the sizes of the training set to try, where 0 is the endless stream.
        over: config keys, each with the values to try. The runs are then compared on validation records, which
            they must share, and for each preset and size only the best has its test score shown.
        overrides: config keys with their values, for every run.
        trust_code: whether to import code that the config does not name, as in `train`.
    """
    planned = plan_sweep(config, presets, seeds, sizes, over, overrides)
    folders = {name: RunFolder(as_path("the sweep's folder", out) / name) for name in planned}
    with trusting(trust_code):
        failures, ignored = _train_each(planned, folders)

    keys = [key for key in over or () if key != "seed"]
    # In the order in which `report` finds them, so that both subtract the same baseline.
    begun = [folders[name] for name in sorted(folders) if folders[name].exists()]
    compared = compare_runs(begun, split="valid" if keys else None, distinct=keys)
    compared = compared.replace(failures=failures, ignored=ignored)
    if not keys:
        return compared
    contests = defaultdict(list)
    for arm in compared.arms:
        name = next(iter(arm.runs.values())).path.name
        contests[planned[name].contest].append(arm)
    return compared.replace(chosen=[choose(arms, keys) for arms in contests.values()] or None)


def _train_each(
    planned: Mapping[str, PlannedRun], folders: Mapping[str, RunFolder]
) -> tuple[dict[str, str], dict[str, Sequence[str]]]:
    """Checks every folder, and then trains. Returns why runs failed, and the keys that each run ignored."""
    stages = {}
    for name, folder in folders.items():
        with about(name):
            state = folder.read_for_training()
            config = config_to_train(planned[name].file, planned[name].overrides, state)
            state.check_config(config)
            stages[name] = state.has_result_for(config), state.stage(config)

    failures = {}
    ignored = {}
    for number, (name, folder) in enumerate(folders.items(), 1):
        done, stage = stages[name]
        print(f"Run {number} of {len(folders)}, {name}: {'done already' if done else 'training'}", file=sys.stderr)
        if done and stage == Stage.LOST:
            logging.warning("%s: its checkpoint is gone, so only its scores remain.", name)
            continue
        try:
            with about(name):  # A run that is done is still held to its data.
                result = train_in_folder(planned[name].file, folder.path, planned[name].overrides).result
            ignored[name] = result.ignored if result else ()
        except RunError as error:  # A model that diverges is a finding, and no reason to lose the night.
            failures[name] = str(error)
            logging.warning("%s: %s.", name, error)
        if not done:
            jax.clear_caches()  # Else every run's programs stay in memory.
    return failures, ignored
