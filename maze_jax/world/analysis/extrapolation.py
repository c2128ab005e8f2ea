"""Accuracy against board size and against walk length, on fresh test mazes."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from maze_jax import plot_style
from maze_jax.config.families import Family
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.reporting.pictures import legend
from maze_jax.reporting.reports import Report
from maze_jax.scoring.intervals import mean_interval
from maze_jax.scoring.overlap import layout_labels
from maze_jax.training.stored import StoredRun
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.sources import generated_datasets
from maze_jax.world.predictor import Predictor
from maze_jax.world.task import WorldTask

SIDES = (3, 4, 6, 8, 16, 32)
LENGTHS = (1, 2, 4, 8, 16, 64, 256)
STAY_PUT = "stay put"
_STAY_PUT_STYLE = plot_style.LineStyle("0.45", ":", marker="")._asdict()
# What each axis holds fixed is the first of these that the most models can take.
_FIXED_LENGTHS = (8, 4, 2, 1)
_FIXED_BOARDS = ((3, 4), (3, 3))


class Point(Report, frozen=True):
    """`at` is the cells a side or the actions, and `family` names the walks that were scored."""

    at: int
    accuracy: float
    interval: list[float] | None
    family: str


class PlotAxis(NamedTuple):
    """An axis of the plot, with the family of walks at each of its points."""

    label: str
    families: dict[int, Family]


Curves = dict[str, dict[str, list[Point]]]
Model = tuple[str, Sequence[str]]  # Its name, and the names of its runs, which differ in their seed.


def choose_axes(runs: Iterable[StoredRun], mechanics: str) -> dict[str, PlotAxis]:
    """Returns the two axes, on walks and on a board that are small enough for the models."""
    predictors = list(map(_predictor, runs))

    def takers(family: Family) -> int:
        count = 0
        for predictor in predictors:
            with contextlib.suppress(InputError):
                predictor.check_families([family])
                count += 1
        return count

    length = max(_FIXED_LENGTHS, key=lambda length: takers(Family(SIDES[0], SIDES[0], mechanics, length)))
    rows, columns = max(_FIXED_BOARDS, key=lambda board: takers(Family(board[0], board[1], mechanics, LENGTHS[0])))
    return {
        "board_size": PlotAxis(
            f"Cells a side ({length} {'action' if length == 1 else 'actions'})",
            {side: Family(side, side, mechanics, length) for side in SIDES},
        ),
        "walk_length": PlotAxis(
            f"Actions ({rows}x{columns} board)",
            {actions: Family(rows, columns, mechanics, actions) for actions in LENGTHS},
        ),
    }


def measure_curves(runs: Mapping[str, StoredRun], axes: Mapping[str, PlotAxis], count: int) -> Curves:
    """Returns the points of each axis and run. A model has no point where it cannot take the records."""
    curves: Curves = {axis: {name: [] for name in [*runs, STAY_PUT]} for axis in axes}
    for axis, (_, families) in axes.items():
        datasets = generated_datasets(list(families.values()), "seq", count, 0, Split.TEST)
        for (at, family), dataset in zip(families.items(), datasets, strict=True):
            layouts = layout_labels(dataset.walks.maze)
            right = {name: _correct(run, dataset) for name, run in runs.items()}
            right[STAY_PUT] = np.all(dataset.walks.position == dataset.walks.maze.start, 1)
            walks = f"{family.name}-{family.horizon}step"
            for name, correct in right.items():
                if correct is not None:
                    curves[axis][name].append(Point(at, float(correct.mean()), mean_interval(correct, layouts), walks))
    return curves


def draw_curves(curves: Curves, axes: Mapping[str, PlotAxis], models: Sequence[Model], title: str) -> Figure:
    """Draws a line for each model, through the means over its seeds."""
    figure = plot_style.new_figure(1.55 * len(axes) + 0.5)
    panels = dict(zip(axes, figure.subplots(len(axes), 1), strict=True))
    for axis, panel in panels.items():
        ticks = list(axes[axis].families)
        panel.set_xscale("log")
        panel.set_xticks(ticks, list(map(str, ticks)))
        panel.minorticks_off()
        panel.set(xlabel=axes[axis].label, ylabel="Accuracy", ylim=(0, 1.05))
        plot_style.style_chart(panel)
        stay_put = curves[axis][STAY_PUT]
        panel.plot([point.at for point in stay_put], [point.accuracy for point in stay_put], **_STAY_PUT_STYLE)

    handles: list[Artist] = []
    names = []
    for number, (name, runs) in enumerate(models):
        style = plot_style.line_style(number)
        for axis, panel in panels.items():
            _draw_model(panel, [curves[axis][run] for run in runs], style)
        missing = [axis for axis in axes if not any(curves[axis][run] for run in runs)]
        is_drawn = len(missing) < len(axes)
        handles.append(Line2D([], [], **style._asdict(), visible=is_drawn))
        names.append(name + _remarks(len(runs), missing))
    legend(figure, [*handles, Line2D([], [], **_STAY_PUT_STYLE)], [*names, STAY_PUT])
    key = "A band spans a model's seeds, around their mean.\nA bar is the 95 % interval of a single run."
    figure.suptitle(f"{title}\n{key}", size=plot_style.TEXT_POINTS, wrap=True)
    return figure


def _draw_model(panel: Axes, seeds: Sequence[Sequence[Point]], style: plot_style.LineStyle) -> None:
    """The seeds of a model take the same records, so they have their points at the same places."""
    at = [point.at for point in seeds[0]]
    if not at:
        return
    accuracies_SP = np.array([[point.accuracy for point in points] for points in seeds])
    panel.plot(at, accuracies_SP.mean(0), **style._asdict())
    if len(seeds) > 1:
        # With an edge, so that the band of a single point shows as a line.
        panel.fill_between(at, accuracies_SP.min(0), accuracies_SP.max(0), color=style.color, alpha=0.2, linewidth=2)
        return
    for point in seeds[0]:
        if point.interval:
            low, high = point.interval
            panel.vlines(point.at, low, high, color=style.color, linewidth=0.7)


def _remarks(seeds: int, missing: Sequence[str]) -> str:
    remarks = [f"{seeds} seeds"] if seeds > 1 else []
    if missing:
        remarks.append("too small for every " + " and ".join(axis.replace("_", " ") for axis in missing))
    return f" ({'; '.join(remarks)})" if remarks else ""


def _predictor(run: StoredRun) -> Predictor:
    assert isinstance(run.task, WorldTask)
    return run.task.predictor


def _correct(run: StoredRun, dataset: WalkDataset) -> np.ndarray | None:
    try:
        _predictor(run).check_dataset(dataset)
    except InputError:
        return None
    return _predictor(run).example_metrics(run.weights.trainable, dataset).correct[:, 0]
