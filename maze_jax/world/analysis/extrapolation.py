"""Accuracy against board size and against walk length, on fresh test mazes."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from maze_jax.config.families import Family
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.reporting.pictures import legend
from maze_jax.reporting.reports import Report
from maze_jax.scoring.intervals import wilson
from maze_jax.training.stored import StoredRun
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.sources import generated_datasets
from maze_jax.world.task import WorldTask

SIDES = (3, 4, 6, 8, 16, 32)
LENGTHS = (1, 2, 4, 8, 16, 64, 256)
STAY_PUT = "stay put"
_LABELS = {"board_size": "Cells a side (8 actions)", "walk_length": "Actions (3x4 board)"}


class Point(Report, frozen=True):
    at: int
    accuracy: float
    interval: list[float]


Curves = dict[str, dict[str, list[Point]]]


def measure_curves(runs: Mapping[str, StoredRun], mechanics: str, count: int) -> Curves:
    """For each axis and run, its points. A model has no point where it cannot take the records."""
    axes = {
        "board_size": {side: Family(side, side, mechanics, 8) for side in SIDES},
        "walk_length": {length: Family(3, 4, mechanics, length) for length in LENGTHS},
    }
    curves: Curves = {axis: {name: [] for name in [*runs, STAY_PUT]} for axis in axes}
    for axis, families in axes.items():
        datasets = generated_datasets(list(families.values()), "seq", count, 0, Split.TEST)
        for at, dataset in zip(families, datasets, strict=True):
            right = {name: _correct(run, dataset) for name, run in runs.items()}
            right[STAY_PUT] = np.all(dataset.walks.position == dataset.walks.maze.start, 1)
            for name, correct in right.items():
                if correct is not None:
                    accuracy = float(correct.mean())
                    curves[axis][name].append(Point(at, accuracy, wilson(accuracy, count)))
    return curves


def draw_curves(curves: Curves, title: str) -> Figure:
    figure = Figure(figsize=(9, 3.8), dpi=110, layout="constrained")
    for axes, (axis, lines) in zip(figure.subplots(1, 2, sharey=True), curves.items(), strict=True):
        handles = []
        for number, (name, points) in enumerate(lines.items()):
            at, colour = [point.at for point in points], "grey" if name == STAY_PUT else f"C{number}"
            style = ":" if name == STAY_PUT else "-" + "os^vDP"[number % 6]
            handles += axes.plot(at, [point.accuracy for point in points], style, color=colour, markersize=4)
            bounds = np.reshape([point.interval for point in points], (-1, 2))
            axes.fill_between(at, *bounds.T, color=colour, alpha=0.15, linewidth=0)
        ticks = SIDES if axis == "board_size" else LENGTHS
        axes.set_xscale("log")
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.minorticks_off()
        axes.set(xlabel=_LABELS[axis], ylim=(0, 1.03))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Accuracy, with 95 % interval")
    legend(figure, handles, list(lines))
    figure.suptitle(title)
    return figure


def _correct(run: StoredRun, dataset: WalkDataset) -> np.ndarray | None:
    assert isinstance(run.task, WorldTask)
    try:
        run.task.predictor.check_dataset(dataset)
    except InputError:
        return None
    return run.task.predictor.mark(run.weights.trainable, dataset).correct
