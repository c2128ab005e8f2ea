"""Comparing stored runs."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from etils import epath

from maze_jax.api.products import world_task
from maze_jax.config.fields import convert
from maze_jax.env.arguments import in_32_bits
from maze_jax.errors import InputError, about
from maze_jax.experiments.report import Comparison, compare_runs, runs_under
from maze_jax.io.reader import as_sources
from maze_jax.io.storage import as_path
from maze_jax.training.stored import open_run

_Plotted = Literal["keys", "rivers", "pits", "varied"]  # The mechanics that fit the smallest board of the plot.


@in_32_bits
def report(
    folders: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    against: str | None = None,
    split: str | None = None,
    extrapolate: str | None = None,
    count: int = 200,
    trust_code: bool = False,
) -> Comparison:
    """Compares runs over their seeds, and with the paper.

    Args:
        folders: run folders, or folders of them.
        against: the name of the runs that the others are paired with. The default is the first: of the folders as
            given, and by name within one.
        split: `valid` or `test`. The default is `test`, and for the paper's presets `valid`. A run without test
            records is always compared on validation.
        extrapolate: `keys`, `rivers`, `pits` or `varied`. If given, each run is also scored on such mazes, by board
            size and walk length. The points are the report's `curves`, and their figure is its `plot`.
        count: the number of mazes for each of those points.
        trust_code: whether to import the code that a run names, even if you did not train it.
    """
    found = []
    for given in as_sources(folders):
        under = runs_under(as_path("a folder of runs", given))
        if not under:
            raise InputError(f"{given} holds no run")
        found += under
    compared = compare_runs(found, against, convert("split", Literal["valid", "test"] | None, split))
    if extrapolate is None:
        return compared
    mechanics = convert("extrapolate", _Plotted, extrapolate)
    return _with_plot(compared, mechanics, convert("count", int, count, 1), trust_code=trust_code)


def _with_plot(compared: Comparison, mechanics: str, count: int, *, trust_code: bool) -> Comparison:
    workdirs = list(dict.fromkeys(run.workdir for run in compared.runs if run.task in ("seq", "per_step")))
    if not workdirs:
        raise InputError("--plot needs a run that predicts positions")
    from maze_jax.world.analysis.extrapolation import choose_axes, draw_curves, measure_curves

    names = [epath.Path(workdir).name for workdir in workdirs]
    labels = dict(zip(workdirs, names if len(set(names)) == len(names) else workdirs, strict=True))
    runs = {label: open_run(workdir, trust_code=trust_code) for workdir, label in labels.items()}
    for label, run in runs.items():
        with about(label):
            world_task(run.task, "--plot").simulator.require_rules("--plot")

    # The seeds of an arm share a line. Any other run, such as an unfinished one, has its own, under its folder's name.
    arm_of = {str(folder.path): arm.name for arm in compared.arms if len(arm.runs) > 1 for folder in arm.runs.values()}
    lines = defaultdict(list)
    for workdir, label in labels.items():
        lines[arm_of.get(workdir, label), workdir in arm_of].append(label)
    models = [(name, members) for (name, _), members in lines.items()]

    axes = choose_axes(runs.values(), mechanics)
    curves = measure_curves(runs, axes, count)
    plot = draw_curves(curves, axes, models, f"Test layouts, {mechanics}, {count:,} mazes a point")
    return compared.replace(curves=curves, plot=plot)
