"""From which answers are right to a world model's scores, with intervals, baselines and breakdowns.

To add an evaluation metric, give `WorldScores` (in world_scores.py) a field with a default, and fill it in
`summarise_answers`. Shapes: R records, A answers of each.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from maze_jax.aliases import Json
from maze_jax.env.cells import Tile
from maze_jax.env.rules import EventKind
from maze_jax.scoring.intervals import mean_interval
from maze_jax.scoring.overlap import grid_labels
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.walks import Walk, walk_layouts
from maze_jax.world.replay import WalkStatistics
from maze_jax.world.scores.world_scores import Part, PositionScores, Subset, TraceScores, WorldScores

_EVENT_GROUPS = {
    "blocked": (EventKind.WALL, EventKind.MONOLITH),
    "pit": (EventKind.PIT,),
    "exit_tried": (EventKind.NEEDS_TREASURE, EventKind.NEEDS_EXIT_KEY, EventKind.WIN),
    "chest": (EventKind.CHEST_LOCKED, EventKind.CHEST_OPENED),
}


class ExampleMetrics(NamedTuple):
    """A model's `Score` for every record, as [R, A] arrays, and the bytes that each `nll` is spread over."""

    nll: np.ndarray
    weight: np.ndarray
    correct: np.ndarray
    bytes: np.ndarray


def summarise_metrics(dataset: WalkDataset, metrics: ExampleMetrics, seen_R: np.ndarray | None = None) -> WorldScores:
    """Returns the scores of `summarise_answers`, with the model's loss."""
    nll = float(metrics.nll.sum(dtype=np.float64))
    scores = summarise_answers(dataset, metrics.correct, nll / float(metrics.bytes.sum()), seen_R)
    return scores.replace(loss=nll / float(metrics.weight.sum()))


def score_answers(predictions: Sequence[Sequence[str]], truths: Sequence[Sequence[str]]) -> np.ndarray:
    """Returns a mask [R, A] of the exact matches. An answer that is left out is wrong."""
    correct_RA = np.zeros((len(truths), max(map(len, truths))), bool)
    for correct_A, predicted, true in zip(correct_RA, predictions, truths, strict=True):
        matches = [answer == truth for answer, truth in zip(predicted, true, strict=False)]
        correct_A[: len(matches)] = matches
    return correct_RA


def summarise_answers(
    dataset: WalkDataset, correct_RA: np.ndarray, byte_nll: float | None = None, seen_R: np.ndarray | None = None
) -> WorldScores:
    """Returns all that follows from which answers are right, whoever gave them.

    Args:
        dataset: the records that were answered.
        correct_RA: which answers are right.
        byte_nll: the model's loss for each byte of the answers, if it has one.
        seen_R: which records are on a layout that the model trained on, if that is known.
    """
    tally = _Tally(dataset, correct_RA)
    walks = dataset.walks
    overall = tally.of_rows(np.ones(len(dataset), bool))
    events = _event_groups(tally.statistics) if tally.statistics else {}

    # The fields that positions and traces share.
    fields: Json = msgspec.structs.asdict(overall)
    fields["note"] = dataset.simulator.note
    fields["by_part"] = tally.by(dataset.parts)
    fields["by_family"] = tally.by(_families(walks)) if dataset.has_maps else {}
    fields["layouts"] = len(np.unique(tally.layouts_R)) if dataset.has_maps else None
    if seen_R is not None:
        fields["seen_records"] = int(seen_R.sum())
        fields["unseen"] = None if seen_R.all() else tally.of_rows(~seen_R)

    if overall.trace_accuracy is None:
        by_horizon = tally.by(np.asarray(walks.length))
        # A position is one answer for a whole walk, so it counts for every event on the way.
        walks_with = {name: np.any(steps & walks.active, 1, keepdims=True) for name, steps in events.items()}
        return PositionScores(
            **fields,
            greedy_exact_target_accuracy=overall.accuracy,
            target_byte_nll=byte_nll,
            by_horizon={horizon: by_horizon[horizon] for horizon in sorted(by_horizon, key=int)},
            by_event=tally.of_each(walks_with),
        )

    tried_before = None
    if tally.statistics:
        events |= {kind.name.lower(): tally.statistics.events == kind for kind in EventKind}
        tried_before = tally.of_each({"tried_before": tally.statistics.tried_before}).get("tried_before")
    return TraceScores(
        **fields,
        txt_span_exact_accuracy=overall.accuracy,
        trace_all_txt_exact_accuracy=overall.trace_accuracy,
        txt_byte_nll=byte_nll,
        tried_before=tried_before,
        by_horizon=tally.of_each(_step_ranges(correct_RA.shape[1])),
        by_event=tally.of_each(events),
    )


class _Tally:
    """Works out the accuracy of any choice of answers, or of records."""

    def __init__(self, dataset: WalkDataset, correct_RA: np.ndarray) -> None:
        walks = dataset.walks
        self._is_trace = dataset.answers.is_trace
        self._columns = slice(correct_RA.shape[1])  # The walks may be padded further than their answers are.
        self._asked_RA = dataset.answers.asked(walks)[:, self._columns]
        self._correct_RA = correct_RA & self._asked_RA
        # Without maps, any traces with the same board and start may be games in one maze.
        self.layouts_R = walk_layouts(walks) if dataset.has_maps else grid_labels(np.asarray(walks.drawn))
        self.statistics = dataset.simulator.statistics(walks, dataset.answers)
        baselines = dataset.simulator.baselines(walks, dataset.answers)
        self._baselines = {name: right_RA[:, self._columns] for name, right_RA in baselines.items()}

    def of_answers(self, chosen_RA: np.ndarray) -> Subset:
        """Returns the accuracy on the answers that a mask chooses."""
        right_R = np.sum(self._correct_RA & chosen_RA, 1)
        asked_R = np.sum(self._asked_RA & chosen_RA, 1)
        accuracy = float(right_R.sum() / asked_R.sum())
        interval = mean_interval(right_R / np.maximum(asked_R, 1), self.layouts_R, weights=asked_R)
        if self._is_trace:
            return Subset(accuracy=accuracy, interval=interval, steps=int(asked_R.sum()))
        return Subset(accuracy=accuracy, interval=interval, records=int(asked_R.sum()))

    def of_each(self, masks: Mapping[str, np.ndarray]) -> dict[str, Subset]:
        """Returns the accuracy under each mask that chooses any answer."""
        cut = {name: chosen[:, self._columns] for name, chosen in masks.items()}
        return {name: self.of_answers(chosen) for name, chosen in cut.items() if np.any(chosen & self._asked_RA)}

    def of_rows(self, chosen_R: np.ndarray) -> Part:
        """Returns the scores of the whole records that a mask chooses, beside the trivial predictors'."""
        answers = self.of_answers(chosen_R[:, None])
        asked = self._asked_RA[chosen_R]
        part = Part(
            records=int(chosen_R.sum()),
            steps=answers.steps,
            accuracy=answers.accuracy,
            interval=answers.interval,
            distinct_cells=float(self.statistics.distinct_cells[chosen_R].mean()) if self.statistics else None,
            baselines={name: float(right[chosen_R][asked].mean()) for name, right in self._baselines.items()},
            where_wrong=self.of_each({name: chosen_R[:, None] & ~right for name, right in self._baselines.items()}),
        )
        if not self._is_trace:
            return part
        all_right = np.all(self._correct_RA == self._asked_RA, 1)[chosen_R]
        interval = mean_interval(all_right, self.layouts_R[chosen_R])
        return part.replace(trace_accuracy=float(all_right.mean()), trace_interval=interval)

    def by(self, labels_R: np.ndarray) -> dict[str, Part]:
        """Returns the scores of the records with each label, in the order in which the labels first occur."""
        return {str(label): self.of_rows(labels_R == label) for label in dict.fromkeys(labels_R)}


def _event_groups(statistics: WalkStatistics) -> dict[str, np.ndarray]:
    """Returns, for each group of events, a mask of the steps that have one."""
    groups = {name: np.isin(statistics.events, kinds) for name, kinds in _EVENT_GROUPS.items()}
    return groups | {"drifted": statistics.drifted}


def _families(walks: Walk) -> np.ndarray:
    """Returns the name of each walk's family, as far as its map shows it."""
    highest_tile = np.asarray(walks.maze.tiles).max((1, 2))
    plainest = "keys" if walks.drawn is None else "foreign"
    mechanics = np.select([highest_tile >= Tile.PIT, highest_tile >= Tile.MOUTH], ["pits", "rivers"], plainest)
    sizes = np.asarray(walks.maze.size).tolist()
    return np.array([f"{rows}x{columns}-{name}" for (rows, columns), name in zip(sizes, mechanics, strict=True)])


def _step_ranges(depth: int) -> dict[str, np.ndarray]:
    """Returns masks of a trace's steps, in ranges that double: 1, 2, 3-4, 5-8."""
    steps = np.arange(1, depth + 1)
    ranges = {}
    first = 1
    while first <= depth:
        last = min(max(first, 2 * (first - 1)), depth)
        name = str(first) if first == last else f"{first}-{last}"
        ranges[name] = ((first <= steps) & (steps <= last))[None]
        first = last + 1
    return ranges
