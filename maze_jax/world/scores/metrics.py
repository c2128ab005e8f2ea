"""Scores under the reference's metric names, with intervals, baselines and breakdowns. Shapes: R records, A answers."""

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
from maze_jax.world.notes import FOREIGN_NOTE, NO_MAP_NOTE
from maze_jax.world.scores.baselines import mark_baselines
from maze_jax.world.scores.reports import Part, PositionScores, Subset, TraceScores, WorldScores
from maze_jax.world.scores.statistics import WalkStatistics, statistics_of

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


def summarise_metrics(dataset: WalkDataset, marks: ExampleMetrics, seen_R: np.ndarray | None = None) -> WorldScores:
    nll = float(marks.nll.sum(dtype=np.float64))
    scores = summarise_answers(dataset, marks.correct, nll / float(marks.bytes.sum()), seen_R)
    return scores.replace(loss=nll / float(marks.weight.sum()))


def score_answers(ours: Sequence[Sequence[str]], truths: Sequence[Sequence[str]]) -> np.ndarray:
    """Exact matches [R, A]. An answer that is left out is wrong."""
    correct = np.zeros((len(truths), max(map(len, truths))), bool)
    for row, own, true in zip(correct, ours, truths, strict=True):
        row[: min(len(own), len(true))] = [a == b for a, b in zip(own, true, strict=False)]
    return correct


def summarise_answers(
    dataset: WalkDataset, correct_RA: np.ndarray, byte_nll: float | None = None, seen_R: np.ndarray | None = None
) -> WorldScores:
    """Returns all that follows from which answers are right, whoever gave them.

    `seen_R` marks the records whose layout the model trained on, if that is known.
    """
    tally, walks = _Tally(dataset, correct_RA), dataset.walks
    statistics, whole = tally.statistics, tally.of_rows(np.ones(len(dataset), bool))
    events = _event_groups(statistics) if statistics else {}
    shared: Json = msgspec.structs.asdict(whole) | {
        "layouts": len(np.unique(tally.layouts_R)),
        "by_part": tally.by(dataset.parts),
        "by_family": tally.by(_families(walks)),
        "note": FOREIGN_NOTE if dataset.answers.is_foreign else None,
    }
    if not dataset.has_maps:
        shared |= {"layouts": None, "by_family": {}, "note": NO_MAP_NOTE}
    if seen_R is not None:
        shared["seen_records"] = int(seen_R.sum())
        shared["unseen"] = None if seen_R.all() else tally.of_rows(~seen_R)
    if whole.trace_accuracy is None:
        return PositionScores(
            **shared,
            greedy_exact_target_accuracy=whole.accuracy,
            target_byte_nll=byte_nll,
            by_horizon=dict(sorted(tally.by(np.asarray(walks.length)).items(), key=lambda item: int(item[0]))),
            by_event=tally.of_each({name: np.any(at & walks.active, 1, keepdims=True) for name, at in events.items()}),
        )
    tried_before = None
    if statistics:
        events |= {kind.name.lower(): statistics.events == kind for kind in EventKind}
        tried_before = tally.of_each({"": statistics.tried_before}).get("")
    return TraceScores(
        **shared,
        txt_span_exact_accuracy=whole.accuracy,
        trace_all_txt_exact_accuracy=whole.trace_accuracy,
        txt_byte_nll=byte_nll,
        tried_before=tried_before,
        by_horizon=tally.of_each(_step_ranges(correct_RA.shape[1])),
        by_event=tally.of_each(events),
    )


def _event_groups(statistics: WalkStatistics) -> dict[str, np.ndarray]:
    groups = {name: np.isin(statistics.events, kinds) for name, kinds in _EVENT_GROUPS.items()}
    return groups | {"drifted": statistics.drifted}


class _Tally:
    """The accuracy of any choice of answers, or of records."""

    def __init__(self, dataset: WalkDataset, correct_RA: np.ndarray) -> None:
        self._columns, self._is_trace = slice(correct_RA.shape[1]), dataset.answers.is_trace
        self._asked_RA = dataset.answers.asked(dataset.walks)[:, self._columns]
        self._correct_RA = correct_RA & self._asked_RA
        # Without maps, any traces with the same board and start may be games in one maze.
        walks = dataset.walks
        self.layouts_R = walk_layouts(walks) if dataset.has_maps else grid_labels(np.asarray(walks.drawn))
        can_replay = dataset.has_maps and not dataset.answers.is_foreign
        self.statistics = statistics_of(walks) if can_replay else None
        baselines = mark_baselines(walks, dataset.answers) if can_replay else {}
        self._baselines = {name: right[:, self._columns] for name, right in baselines.items()}

    def of_answers(self, chosen: np.ndarray) -> Subset:
        right, asked = np.sum(self._correct_RA & chosen, 1), np.sum(self._asked_RA & chosen, 1)
        interval = mean_interval(right / np.maximum(asked, 1), self.layouts_R, weights=asked)
        subset = Subset(accuracy=float(right.sum() / asked.sum()), interval=interval)
        return subset.replace(**{"steps" if self._is_trace else "records": int(asked.sum())})

    def of_each(self, choices: Mapping[str, np.ndarray]) -> dict[str, Subset]:
        cut = {name: chosen[:, self._columns] for name, chosen in choices.items()}
        return {name: self.of_answers(chosen) for name, chosen in cut.items() if np.any(chosen & self._asked_RA)}

    def of_rows(self, rows: np.ndarray) -> Part:
        own = self.of_answers(rows[:, None])
        part = Part(
            records=int(rows.sum()),
            steps=own.steps,
            accuracy=own.accuracy,
            interval=own.interval,
            distinct_cells=float(self.statistics.distinct_cells[rows].mean()) if self.statistics else None,
            baselines={
                name: float(right[rows][self._asked_RA[rows]].mean()) for name, right in self._baselines.items()
            },
            where_wrong=self.of_each({name: rows[:, None] & ~right for name, right in self._baselines.items()}),
        )
        if not self._is_trace:
            return part
        all_right = np.all(self._correct_RA == self._asked_RA, 1)[rows]
        return part.replace(
            trace_accuracy=float(all_right.mean()), trace_interval=mean_interval(all_right, self.layouts_R[rows])
        )

    def by(self, labels: np.ndarray) -> dict[str, Part]:
        return {str(label): self.of_rows(labels == label) for label in dict.fromkeys(labels)}


def _families(walks: Walk) -> np.ndarray:
    """Each walk's family, as far as its map shows it."""
    highest = np.asarray(walks.maze.tiles).max((1, 2))
    mechanics = np.select(
        [highest >= Tile.PIT, highest >= Tile.MOUTH], ["pits", "rivers"], "keys" if walks.drawn is None else "foreign"
    )
    sizes = np.asarray(walks.maze.size).tolist()
    return np.array(["{}x{}-{}".format(*size, name) for size, name in zip(sizes, mechanics, strict=True)])


def _step_ranges(depth: int) -> dict[str, np.ndarray]:
    """The steps of a trace in ranges that double: 1, 2, 3-4, 5-8."""
    steps = np.arange(1, depth + 1)
    group = np.ceil(np.log2(steps))
    ends = {number: steps[group == number][[0, -1]] for number in np.unique(group)}
    return {"-".join(map(str, np.unique(pair))): (group == number)[None] for number, pair in ends.items()}
