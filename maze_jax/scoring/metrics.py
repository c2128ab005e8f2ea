"""Scores under the reference's metric names, with intervals and breakdowns. Shapes: R records, A answers."""

from typing import Any, NamedTuple

import numpy as np

from maze_jax.data.files import Table
from maze_jax.env.rules import EventKind
from maze_jax.scoring.facts import Facts
from maze_jax.scoring.intervals import clustered, wilson


class Marks(NamedTuple):
    """A model's `Score` for every record, as [R, A] arrays, and the bytes that each `nll` is spread over."""

    nll: np.ndarray
    weight: np.ndarray
    correct: np.ndarray
    bytes: np.ndarray


def summarise(table: Table, marks: Marks, facts: Facts, *, is_trace: bool) -> dict[str, Any]:
    asked = marks.weight > 0
    nll = float(marks.nll.sum(dtype=np.float64))
    byte_nll = nll / float(marks.bytes.sum())

    def of_rows(rows: np.ndarray) -> dict[str, Any]:
        scores = {"records": int(rows.sum()), **_accuracy(marks.correct[rows], asked[rows])}
        scores["distinct_cells"] = float(facts.distinct_cells[rows].mean())
        if is_trace:
            whole = float(np.all(marks.correct == asked, 1)[rows].mean())
            return scores | {"trace_accuracy": whole, "trace_interval": wilson(whole, scores["records"])}
        stayed = np.all(table.walks.position == table.walks.maze.start, 1)
        return scores | {"baselines": {"stay_put": float(stayed[rows].mean())}}

    def of_steps(steps: np.ndarray) -> dict[str, Any]:
        return {"steps": int((asked & steps).sum()), **_accuracy(marks.correct & steps, asked & steps)}

    scores = {"loss": nll / float(marks.weight.sum())} | of_rows(np.ones(len(table), bool))
    scores["by_part"] = {part: of_rows(table.parts == part) for part in dict.fromkeys(table.parts)}
    if not is_trace:
        lengths = np.asarray(table.walks.length)
        return scores | {
            "greedy_exact_target_accuracy": scores["accuracy"],
            "target_byte_nll": byte_nll,
            "by_horizon": {str(length): of_rows(lengths == length) for length in np.unique(lengths)},
        }
    kinds = [kind for kind in EventKind if np.any(asked & (facts.events == kind))]
    scores["by_event"] = {kind.name.lower(): of_steps(facts.events == kind) for kind in kinds}
    if np.any(asked & facts.tried_before):
        scores["tried_before"] = of_steps(facts.tried_before)
    return scores | {
        "txt_span_exact_accuracy": scores["accuracy"],
        "trace_all_txt_exact_accuracy": scores["trace_accuracy"],
        "txt_byte_nll": byte_nll,
    }


def _accuracy(correct_RA: np.ndarray, asked_RA: np.ndarray) -> dict[str, Any]:
    right, asked = correct_RA.sum(1), asked_RA.sum(1)
    return {"accuracy": float(right.sum() / asked.sum()), "interval": clustered(right, asked)}
