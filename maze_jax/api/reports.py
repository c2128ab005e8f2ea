"""Comparing stored runs."""

import os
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
        against: the name of the runs that the others are paired with. The default is the first.
        split: `valid` or `test`. The default is `test`, and for the paper's presets `valid`.
        extrapolate: `keys`, `rivers`, `pits` or `varied`: also score each run on such mazes, by board size and walk
            length. The points are the report's `curves`, and their figure is its `plot`.
        count: the mazes for each of those points.
        trust_code: run a model's code even if it lies inside its run folder.
    """
    found = []
    for given in as_sources(folders):
        if not (under := runs_under(as_path("a folder of runs", given))):
            raise InputError(f"{given} holds no run")
        found += under
    compared = compare_runs(found, against, convert("split", Literal["valid", "test"] | None, split))
    if extrapolate is None:
        return compared
    mechanics, count = convert("extrapolate", _Plotted, extrapolate), convert("count", int, count, 1)
    if not (workdirs := [run.workdir for run in compared.runs if run.task in ("seq", "per_step")]):
        raise InputError("--plot needs a run that predicts positions")
    from maze_jax.world.analysis.extrapolation import draw_curves, measure_curves

    names = [epath.Path(workdir).name for workdir in workdirs]
    labels = names if len(set(names)) == len(names) else workdirs
    runs = {label: open_run(workdir, trust_code=trust_code) for label, workdir in zip(labels, workdirs, strict=True)}
    for label, run in runs.items():
        with about(label):
            world_task(run.task, "--plot").check_knows_rules("--plot")
    curves = measure_curves(runs, mechanics, count)
    return compared.replace(
        curves=curves, plot=draw_curves(curves, f"Test layouts, {mechanics}, {count:,} mazes a point")
    )
