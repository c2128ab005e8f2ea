"""The `report` verb."""

import argparse
from typing import Any

from etils import epath

from maze_jax.analysis import extrapolation, pictures
from maze_jax.analysis.paper import describe_run, describe_runs
from maze_jax.commands.output import show
from maze_jax.commands.process import start_jax
from maze_jax.errors import InputError
from maze_jax.formats.storage import write_whole
from maze_jax.tasks import load_run
from maze_jax.training.run_folder import RunFolder


def run(arguments: argparse.Namespace) -> int:
    if arguments.plot:
        pictures.picture_format("--plot", arguments.plot, pictures.STILLS)
    folders = []
    for given in arguments.folders:
        if not (found := _runs_under(epath.Path(given).expanduser())):
            raise InputError(f"{given} holds no run")
        folders += found
    runs = [describe_run(folder) for folder in folders]
    result: dict[str, Any] = {"runs": runs}
    text = describe_runs(runs)
    if arguments.plot:
        result["curves"] = _plot([run["workdir"] for run in runs if run["task"] in ("seq", "per_step")], arguments)
        text += f"\n\nDrew {arguments.plot}"
    show(arguments, result, text)
    return 0


def _runs_under(path: epath.Path, depth: int = 3) -> list[RunFolder]:
    if RunFolder(path).exists():
        return [RunFolder(path)]
    entries = sorted(path.iterdir()) if depth and path.is_dir() else []
    return [run for entry in entries if entry.is_dir() for run in _runs_under(entry, depth - 1)]


def _plot(workdirs: list[str], arguments: argparse.Namespace) -> extrapolation.Curves:
    if not workdirs:
        raise InputError("--plot needs a run that predicts positions")
    start_jax(arguments)
    names = [epath.Path(workdir).name for workdir in workdirs]
    labels = names if len(set(names)) == len(names) else workdirs
    runs = dict(zip(labels, map(load_run, workdirs), strict=True))
    curves = extrapolation.measure(runs, arguments.family, arguments.count)
    path = epath.Path(arguments.plot).expanduser()
    title = f"Test layouts, {arguments.family}, {arguments.count:,} mazes a point"
    write_whole(path, pictures.still(extrapolation.draw(curves, title), path.suffix[1:]))
    return curves
