"""Scores under the reference's metric names, with intervals, baselines and breakdowns. Shapes: R records, A answers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from maze_jax.data.files import Table
from maze_jax.data.walks import Walk
from maze_jax.env.maze import Tile
from maze_jax.env.rules import EventKind
from maze_jax.scoring.baselines import mark_baselines
from maze_jax.scoring.facts import Facts, facts_of
from maze_jax.scoring.intervals import clustered, wilson
from maze_jax.scoring.overlap import fingerprints

_EVENT_GROUPS = {
    "blocked": (EventKind.WALL, EventKind.MONOLITH),
    "pit": (EventKind.PIT,),
    "exit_tried": (EventKind.NEEDS_TREASURE, EventKind.NEEDS_EXIT_KEY, EventKind.WIN),
    "chest": (EventKind.CHEST_LOCKED, EventKind.CHEST_OPENED),
}


class Marks(NamedTuple):
    """A model's `Score` for every record, as [R, A] arrays, and the bytes that each `nll` is spread over."""

    nll: np.ndarray
    weight: np.ndarray
    correct: np.ndarray
    bytes: np.ndarray


def summarise(table: Table, marks: Marks, *, is_trace: bool) -> dict[str, Any]:
    nll = float(marks.nll.sum(dtype=np.float64))
    losses = {
        "loss": nll / float(marks.weight.sum()),
        "txt_byte_nll" if is_trace else "target_byte_nll": nll / float(marks.bytes.sum()),
    }
    return losses | summarise_answers(table, marks.correct, is_trace=is_trace)


def mark_answers(ours: Sequence[Sequence[str]], truths: Sequence[Sequence[str]]) -> np.ndarray:
    """Exact matches [R, A]. An answer that is left out is wrong."""
    correct = np.zeros((len(truths), max(map(len, truths))), bool)
    for row, own, true in zip(correct, ours, truths, strict=True):
        row[: min(len(own), len(true))] = [a == b for a, b in zip(own, true, strict=False)]
    return correct


def summarise_answers(table: Table, correct_RA: np.ndarray, *, is_trace: bool) -> dict[str, Any]:
    """All that follows from which answers are right, whoever gave them."""
    walks, answers = table.walks, slice(correct_RA.shape[1])
    facts, baselines = facts_of(walks, is_trace=is_trace), mark_baselines(walks, is_trace=is_trace)
    active_RT = np.arange(walks.actions.shape[1]) < np.asarray(walks.length)[:, None]
    asked_RA = active_RT[:, answers]
    correct_RA = correct_RA & asked_RA

    def of_answers(chosen: np.ndarray) -> dict[str, Any]:
        right, asked = np.sum(correct_RA & chosen, 1), np.sum(asked_RA & chosen, 1)
        count = {"steps" if is_trace else "records": int(asked.sum())}
        return count | {"accuracy": float(right.sum() / asked.sum()), "interval": clustered(right, asked)}

    def of_each(choices: Mapping[str, np.ndarray]) -> dict[str, Any]:
        cut = {name: chosen[:, answers] for name, chosen in choices.items()}
        return {name: of_answers(chosen) for name, chosen in cut.items() if np.any(chosen & asked_RA)}

    def of_rows(rows: np.ndarray) -> dict[str, Any]:
        scores = {"records": int(rows.sum()), **of_answers(rows[:, None])}
        scores["distinct_cells"] = float(facts.distinct_cells[rows].mean())
        if is_trace:
            whole = float(np.all(correct_RA == asked_RA, 1)[rows].mean())
            scores |= {"trace_accuracy": whole, "trace_interval": wilson(whole, scores["records"])}
        return scores | {
            "baselines": {name: float(x[rows, answers][asked_RA[rows]].mean()) for name, x in baselines.items()},
            "where_wrong": of_each({name: rows[:, None] & ~right for name, right in baselines.items()}),
        }

    def by(labels: np.ndarray) -> dict[str, Any]:
        return {str(label): of_rows(labels == label) for label in dict.fromkeys(labels)}

    scores = of_rows(np.ones(len(table), bool)) | {"layouts": len({marks.layout for marks in fingerprints(walks)})}
    scores |= {"by_part": by(table.parts), "by_family": by(_families(walks))}
    events = _events(facts, is_trace=is_trace)
    if not is_trace:
        return scores | {
            "greedy_exact_target_accuracy": scores["accuracy"],
            "by_horizon": dict(sorted(by(np.asarray(walks.length)).items(), key=lambda item: int(item[0]))),
            "by_event": of_each({name: np.any(steps & active_RT, 1, keepdims=True) for name, steps in events.items()}),
        }
    return (scores | of_each({"tried_before": facts.tried_before})) | {
        "txt_span_exact_accuracy": scores["accuracy"],
        "trace_all_txt_exact_accuracy": scores["trace_accuracy"],
        "by_horizon": of_each(_step_ranges(asked_RA.shape[1])),
        "by_event": of_each(events),
    }


def _families(walks: Walk) -> np.ndarray:
    """Each walk's family, as far as its map shows it."""
    highest = np.asarray(walks.maze.tiles).max((1, 2))
    mechanics = np.select([highest >= Tile.PIT, highest >= Tile.MOUTH], ["pits", "rivers"], "keys")
    sizes = np.asarray(walks.maze.size).tolist()
    return np.array(["{}x{}-{}".format(*size, name) for size, name in zip(sizes, mechanics, strict=True)])


def _events(facts: Facts, *, is_trace: bool) -> dict[str, np.ndarray]:
    events = {name: np.isin(facts.events, kinds) for name, kinds in _EVENT_GROUPS.items()} | {"drifted": facts.drifted}
    return events | ({kind.name.lower(): facts.events == kind for kind in EventKind} if is_trace else {})


def _step_ranges(depth: int) -> dict[str, np.ndarray]:
    """The steps of a trace in ranges that double: 1, 2, 3-4, 5-8."""
    steps = np.arange(1, depth + 1)
    group = np.ceil(np.log2(steps))
    ends = {number: steps[group == number][[0, -1]] for number in np.unique(group)}
    return {"-".join(map(str, np.unique(pair))): (group == number)[None] for number, pair in ends.items()}
