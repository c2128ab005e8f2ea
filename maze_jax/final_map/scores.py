"""Scores of predicted final maps."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from maze_jax import trees
from maze_jax.grid_worlds import Walk
from maze_jax.reporting.reports import TOO_FEW_LAYOUTS, Prediction, Scores, Section
from maze_jax.reporting.tables import Table, share
from maze_jax.scoring.intervals import mean_interval


class MapMetrics(NamedTuple):
    """A value for each walk.

    Attributes:
        correct: whether the whole predicted map is right.
        changed: the number of cells in which the true final map differs from the first.
        changed_correct: how many of those are predicted right.
        layout: a label that is equal where the layout is.
        seen: whether training could have drawn that layout.
    """

    correct: np.ndarray
    changed: np.ndarray
    changed_correct: np.ndarray
    layout: np.ndarray
    seen: np.ndarray


class WrongMap(Prediction, frozen=True, kw_only=True):
    input: str
    target: str


class MapScores(Scores, frozen=True, kw_only=True):
    """`accuracy` is the share of whole maps that are right.

    Attributes:
        changed_cells: the share of cells that are right among those that the walk changed, or None if none did.
        nothing_changes: the share of whole maps that are right if the first map is given as the answer.
        layouts: the number of different layouts, which is the sample size of the intervals.
    """

    INTERVAL: ClassVar[str] = "interval"
    METRIC: ClassVar[str] = "share of whole maps"

    changed_cells: float | None
    changed_cells_interval: list[float] | None = None
    nothing_changes: float
    nothing_changes_interval: list[float] | None = None
    layouts: int

    def blocks(self) -> list[Section]:
        has_changes = self.changed_cells is not None
        cells = "-" if self.changed_cells is None else share(self.changed_cells, self.changed_cells_interval)
        rows = [
            ["The model", share(self.accuracy, self.interval), cells],
            [
                "Nothing changes",
                share(self.nothing_changes, self.nothing_changes_interval),
                "0" if has_changes else "-",
            ],
        ]
        title = f"{self.records:,} walks on {self.layouts:,} layouts, with 95% intervals"
        table = Table(["Predictor", "Whole maps right", "Changed cells right"], rows, title)
        return [table, None if self.interval else TOO_FEW_LAYOUTS, self.seen_text(), self.note]

    def best_baseline(self) -> str:
        return f"{self.nothing_changes:.4f} (nothing changes)"


def measure(walks: Walk, predicted_NHW: np.ndarray, layouts: Sequence[str], seen: np.ndarray) -> MapMetrics:
    right = predicted_NHW == walks.final
    changed = np.asarray(walks.first != walks.final)
    return MapMetrics(right.all((1, 2)), changed.sum((1, 2)), (right & changed).sum((1, 2)), np.array(layouts), seen)


def summarise(metrics: MapMetrics) -> MapScores:
    changed_cells = changed_interval = None
    if metrics.changed.any():
        moved = trees.take(metrics, metrics.changed > 0)
        changed_cells = float(moved.changed_correct.sum() / moved.changed.sum())
        changed_interval = mean_interval(moved.changed_correct / moved.changed, moved.layout, moved.changed)
    unseen = None
    if metrics.seen.any() and not metrics.seen.all():
        unseen = Scores(**_whole_maps(trees.take(metrics, ~metrics.seen)))
    return MapScores(
        **_whole_maps(metrics),
        changed_cells=changed_cells,
        changed_cells_interval=changed_interval,
        nothing_changes=float(np.mean(metrics.changed == 0)),
        nothing_changes_interval=mean_interval(metrics.changed == 0, metrics.layout),
        layouts=len(set(metrics.layout)),
        seen_records=int(metrics.seen.sum()),
        unseen=unseen,
    )


def _whole_maps(metrics: MapMetrics) -> dict:
    interval = mean_interval(metrics.correct, metrics.layout)
    return {"accuracy": float(metrics.correct.mean()), "interval": interval, "records": len(metrics.correct)}
