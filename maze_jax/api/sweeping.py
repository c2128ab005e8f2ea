"""Training many runs, and choosing among them."""

import os
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence

import jax
from absl import logging

from maze_jax.api.training import config_to_train, train
from maze_jax.config.loading import Overrides, Spec
from maze_jax.errors import RunError, about
from maze_jax.experiments.plan import doubts_about_choosing, plan_sweep
from maze_jax.experiments.report import Comparison, choose, compare_runs
from maze_jax.io.storage import as_path
from maze_jax.training.run_folder import RunFolder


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
