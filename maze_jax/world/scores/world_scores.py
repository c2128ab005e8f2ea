"""A world model's scores, with their breakdowns."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from maze_jax.reporting.reports import GIVEN, TOO_FEW_LAYOUTS, Report, Scores, Section
from maze_jax.reporting.tables import Table, share, spaced

_FAILURES_SHOWN = 10
_SPLIT_NAMES = {"valid": "validation", "test": "test", GIVEN: "given"}


class Subset(Report, frozen=True, kw_only=True):
    """The accuracy on some answers: so many `records` of positions, or `steps` of traces."""

    INTERVAL = "interval"

    accuracy: float
    interval: list[float] | None
    records: int | None = None
    steps: int | None = None


class Part(Scores, frozen=True, kw_only=True):
    """The scores of some whole records, with the accuracy of each trivial predictor and ours where that is wrong."""

    INTERVAL = "interval"

    records: int
    distinct_cells: float | None
    baselines: dict[str, float]
    where_wrong: dict[str, Subset]
    steps: int | None = None
    trace_accuracy: float | None = None
    trace_interval: list[float] | None = None

    def best_baseline(self) -> str:
        best = max(self.where_wrong, key=self.baselines.__getitem__, default=None)
        return f"{share(self.baselines[best])} ({spaced(best)})" if best else "-"


class Failure(Report, frozen=True):
    """A move from a cell of a maze that the model gets wrong."""

    maze: str
    cell: list[int]
    action: str
    truth: list[int]
    prediction: list[int]


class Certificate(Report, frozen=True, kw_only=True):
    """`certified` is the share of the distinct mazes in which no walk can get a wrong answer."""

    INTERVAL = "interval"

    mazes: int
    certified: float
    interval: list[float] | None
    transitions: int
    wrong_transitions: int
    wrong_starts: int
    failures: list[Failure]

    def blocks(self) -> list[Section]:
        rows = [
            [each.maze, each.action, *(str(tuple(cell)) for cell in (each.cell, each.truth, each.prediction))]
            for each in self.failures[:_FAILURES_SHOWN]
        ]
        return [
            f"Certified for every walk: {share(self.certified, self.interval)} of {self.mazes:,} mazes. "
            f"Wrong: {self.wrong_transitions:,} of {self.transitions:,} transitions, {self.wrong_starts:,} starts.",
            Table(["Maze", "Action", "From", "Truth", "Prediction"], rows) if rows else None,
        ]


class WorldScores(Part, frozen=True, kw_only=True):
    """What the scores of positions and of traces share. `by_part` has each file, or each generated family."""

    HEADER: ClassVar[tuple[str, ...]]

    unseen: Part | None = None
    layouts: int | None = None
    by_part: dict[str, Part]
    by_family: dict[str, Part]
    by_event: dict[str, Subset]

    def headline(self) -> list[Section]:
        return [self._table(), self.seen_text(), self._why_no_interval([self, self.unseen, *self.by_part.values()])]

    def _table(self) -> Table:
        parts: dict[str, Part] = dict(self.by_part)
        if len(parts) > 1:
            parts["all"] = self
        rows = []
        for name, part in parts.items():
            row = [name, f"{part.records:,}", share(part.accuracy, part.interval)]
            if part.trace_accuracy is not None:
                row.append(share(part.trace_accuracy, part.trace_interval))
            row += map(share, part.baselines.values())
            row.append("-" if part.distinct_cells is None else f"{part.distinct_cells:.1f}")
            rows.append(row)
        header = ["Mazes", *self.HEADER, *(spaced(name).capitalize() for name in self.baselines), "Cells visited"]
        return Table(header, rows)

    @staticmethod
    def _why_no_interval(shown: Iterable[Part | Subset | None]) -> str | None:
        return TOO_FEW_LAYOUTS if any(part and part.interval is None for part in shown) else None

    def _breakdowns(
        self, unit: str, label: str, by_horizon: Mapping[str, Part | Subset], **last: Subset | None
    ) -> list[Section]:
        """Returns the whole report. `unit` names the field that counts a subset, and `label` a key of `by_horizon`."""
        parts: dict[str, Part | Subset | None] = {}
        parts |= {f"where {spaced(name)} is wrong": part for name, part in self.where_wrong.items()}
        if len(self.by_family) > 1 and list(self.by_family) != list(self.by_part):  # Else the first table has them.
            parts |= self.by_family
        if len(by_horizon) > 1:
            parts |= {f"{label} {horizon}": part for horizon, part in by_horizon.items()}
        parts |= {f"event: {spaced(name)}": part for name, part in self.by_event.items()}
        parts |= last
        rows = [
            [spaced(name), f"{getattr(part, unit):,}", share(part.accuracy, part.interval)]
            for name, part in parts.items()
            if part
        ]
        split = _SPLIT_NAMES.get(self.split or GIVEN)
        return [
            self._table(),
            self.seen_text(),
            Table(["Subset", unit.capitalize(), "Accuracy (95 % interval)"], rows) if rows else None,
            f"The {split} records have {self.layouts:,} distinct layouts." if self.layouts else None,
            self._why_no_interval([self, self.unseen, *self.by_part.values(), *parts.values()]),
            self.note,
        ]


class PositionScores(WorldScores, frozen=True, kw_only=True):
    """Accuracy is the share of walks whose last cell is right. Two fields repeat figures under the paper's names.

    `wins_by_exit_cell` counts the winning walks that were scored by the exit's cell, since the model points at a cell
    of the board and cannot name the one beyond the exit.
    """

    HEADER = ("Records", "Accuracy (95 % interval)")

    by_horizon: dict[str, Part]
    greedy_exact_target_accuracy: float
    target_byte_nll: float | None = None
    wins_by_exit_cell: int | None = None
    certified: float | None = None
    certificate: Certificate | None = None

    def blocks(self) -> list[Section]:
        blocks = self._breakdowns("records", "horizon", self.by_horizon)
        if self.wins_by_exit_cell:
            blocks.append(
                f"Walks that win: {self.wins_by_exit_cell:,}. The model points at a cell, so the exit's cell is right."
            )
        if self.certificate:
            blocks += self.certificate.blocks()
        return blocks


class TraceScores(WorldScores, frozen=True, kw_only=True):
    """Accuracy is the share of sentences that are right, and `trace_accuracy` that of whole traces."""

    NOT_IN_JSON = ("mistakes", "free_running")
    HEADER = ("Traces", "Sentences right (95 % interval)", "Whole traces right")

    by_horizon: dict[str, Subset]
    txt_span_exact_accuracy: float
    trace_all_txt_exact_accuracy: float
    txt_byte_nll: float | None = None
    tried_before: Subset | None = None
    depth: int | None = None
    free_running: bool = False

    def blocks(self) -> list[Section]:
        opening = ""
        if self.depth:
            how = ", running free" if self.free_running else ""
            opening = f"The first {self.depth} actions of each trace{how}:"
        return [opening, *self._breakdowns("steps", "step", self.by_horizon, any_move_tried_before=self.tried_before)]
