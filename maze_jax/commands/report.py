"""The `report` verb."""

import argparse
from collections.abc import Sequence
from typing import Any

import jax
from absl import logging
from etils import epath

from maze_jax.analysis import extrapolation, pictures
from maze_jax.analysis.comparison import (
    Arm,
    compare,
    compare_where_wrong,
    comparison_csv,
    comparison_sheet,
    find_arms,
    where_wrong_sheet,
)
from maze_jax.analysis.curves import learning_curves
from maze_jax.analysis.page import report_page
from maze_jax.analysis.paper import describe_run, run_sheets
from maze_jax.analysis.tables import Sheet, printable
from maze_jax.commands.output import new_file, show
from maze_jax.commands.process import start_jax
from maze_jax.errors import InputError
from maze_jax.formats.storage import write_whole
from maze_jax.tasks import load_run
from maze_jax.training import cluster
from maze_jax.training.run_folder import RunFolder

_WRONG_SHOWN = 4


def run(arguments: argparse.Namespace) -> int:
    plot_format = arguments.plot and pictures.picture_format("--plot", arguments.plot, pictures.STILLS)
    plot_file, page_file = (name and new_file(name, arguments) for name in (arguments.plot, arguments.html))
    picture = curves_file(arguments)
    arguments.family, arguments.count = arguments.family or "rivers", arguments.count or 200
    start_jax(arguments)
    folders = []
    for given in arguments.folders:
        if not (found := _runs_under(epath.Path(given).expanduser())):
            raise InputError(f"{given} holds no run")
        folders += found
    result, sheets, arms = tabulate(folders, arguments.against)
    if arguments.format == "csv":
        text = comparison_csv(result["comparison"])
    else:
        text = "\n\n".join(map(Sheet.latex if arguments.format == "latex" else Sheet.markdown, sheets))
    plot = None
    if plot_file:
        result["curves"] = _curves(
            [run["workdir"] for run in result["runs"] if run["task"] in ("seq", "per_step")], arguments
        )
        title = f"Test layouts, {arguments.family}, {arguments.count:,} mazes a point"
        plot = extrapolation.draw(result["curves"], title)
        write_whole(plot_file, pictures.still(plot, plot_format))
    if page_file:
        write_whole(
            page_file, report_page(sheets, arms, {arm.name: _gallery(arm, arguments) for arm in arms}, plot).encode()
        )
    said = write_curves(picture, arms)
    show(arguments, result, "\n\n".join([text, *said]) if arguments.format in (None, "markdown") else text)
    return 0


def curves_file(arguments: argparse.Namespace) -> epath.Path | None:
    if not arguments.curves:
        return None
    pictures.picture_format("--curves", arguments.curves, pictures.STILLS)
    return new_file(arguments.curves, arguments)


def write_curves(file: epath.Path | None, arms: Sequence[Arm]) -> list[str]:
    """Gives the line that says so."""
    if file is None:
        return []
    if not arms:
        raise InputError("--curves needs a finished run")
    cluster.on_leader(lambda: write_whole(file, pictures.still(learning_curves(arms), file.suffix.lower()[1:])))
    return [f"Learning curves: {printable(str(file))}"]


def tabulate(folders: Sequence[RunFolder], against: str | None = None) -> tuple[dict[str, Any], list[Sheet], list[Arm]]:
    runs, arms = list(map(describe_run, folders)), find_arms(folders)
    comparison = compare(arms, against)
    hard = compare_where_wrong(arms, against)
    sheets = [comparison_sheet(comparison)] * bool(arms) + [where_wrong_sheet(hard)] * bool(hard) + run_sheets(runs)
    return {"runs": runs, "comparison": comparison, "where_wrong": hard}, sheets, arms


def _runs_under(path: epath.Path, depth: int = 3) -> list[RunFolder]:
    if RunFolder(path).exists():
        return [RunFolder(path)]
    entries = sorted(path.iterdir()) if depth and path.is_dir() else []
    return [run for entry in entries if entry.is_dir() for run in _runs_under(entry, depth - 1)]


def _curves(workdirs: list[str], arguments: argparse.Namespace) -> extrapolation.Curves:
    if not workdirs:
        raise InputError("--plot needs a run that predicts positions")
    names = [epath.Path(workdir).name for workdir in workdirs]
    labels = names if len(set(names)) == len(names) else workdirs
    runs = {
        label: load_run(workdir, trust_code=arguments.trust_code)
        for label, workdir in zip(labels, workdirs, strict=True)
    }
    return extrapolation.measure(runs, arguments.family, arguments.count)


def _gallery(arm: Arm, arguments: argparse.Namespace) -> list[dict[str, Any]] | str:
    jax.clear_caches()  # Else every run's programs stay loaded.
    try:
        stored = load_run(str(arm.runs[min(arm.runs)].path), trust_code=arguments.trust_code)
        return stored.task.mistakes(stored.weights, "test", _WRONG_SHOWN)
    except InputError as error:
        logging.warning("The page has no wrong predictions of %s: %s.", printable(arm.name), error)
        return f"Not available: {error}"
