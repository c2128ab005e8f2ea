"""Replaying a stream of records through the environment, in bounded memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from maze_jax.io.chunks import chunks, rows_by
from maze_jax.io.reader import Fields, Place, Source, read
from maze_jax.reporting.reports import Report, Section
from maze_jax.reporting.tables import Table, printable
from maze_jax.scoring.overlap import Fingerprint, Overlap

_LISTED = 20
_MIN_CELLS = 1 << 15  # Below this, padding costs less than compiling for another number of rows.


class Replayed(NamedTuple):
    """The outcome of replaying some records: each wrong row with its problem, and the fingerprints of all."""

    problems: Iterable[tuple[int, str]]
    fingerprints: Iterable[Fingerprint]


class RecordKind(NamedTuple):
    """A product's records, each with a `work` and an `is_answered`. `verify` may refuse what `parse` let through."""

    parse: Callable[[Fields], object]
    replay: Callable[[Sequence[Place], Sequence], Iterable[Replayed]]
    verify: Callable[[Sequence[Place], Sequence], object] = lambda places, records: None


class Mismatch(Report, frozen=True):
    file: str
    line: int
    problem: str

    def blocks(self) -> list[Section]:
        return [printable(f"{Place(self.file, self.line)}: {self.problem}")]


class CheckReport(Report, frozen=True):
    """How many records disagree with the environment, and the first few."""

    records: int
    mismatches: int
    without_target: int
    first_mismatches: list[Mismatch]

    def blocks(self) -> list[Section]:
        noun = "mismatch" if self.mismatches == 1 else "mismatches"
        total = f"{self.records:,} records, {self.mismatches:,} {noun}"
        if self.without_target:
            total += f", {self.without_target:,} without a target to check"
        return ["\n".join([*map(str, self.first_mismatches), total])]


class AuditReport(Overlap, frozen=True):
    """What validation records share with training records, and the wrong labels of both, if they are checked."""

    label_errors: int | None
    train_label_errors: int | None
    first_label_errors: list[Mismatch]

    def blocks(self) -> list[Section]:
        sides = {
            "Training": (self.train_records, self.train_duplicates, self.train_label_errors),
            "Validation": (self.records, self.duplicates, self.label_errors),
        }
        shared = {"whole input": self.shared_records, "map": self.shared_maps, "layout": self.shared_layouts}
        rows = [[f"Their {what} is in training", f"{n:,}", f"{n / self.records:.1%}"] for what, n in shared.items()]
        return [
            Table(
                ["Files", "Records", "Duplicates", "Label errors"],
                [[name, *("not checked" if n is None else f"{n:,}" for n in counts)] for name, counts in sides.items()],
            ),
            Table(["Validation records", "Records", "Share"], rows),
            "\n".join(map(str, self.first_label_errors)),
        ]


class Checker:
    """Counts the records and the mismatches of all that it reads."""

    def __init__(self, kind_of: Callable[[Fields], RecordKind]) -> None:
        self._kind_of = kind_of
        self._kinds: dict[type, RecordKind] = {}
        self.report = CheckReport(0, 0, 0, [])

    def read(self, sources: Iterable[Source]) -> Iterator[Iterable[Fingerprint]]:
        """Yields the fingerprints of each chunk, which cost nothing unless they are used."""
        for places, records in chunks(read(sources, self._parse), self._verify):
            problems: list[tuple[int, str]] = []
            fingerprints = []
            for kind, rows in self._by_kind(records):
                for replayed in kind.replay([places[row] for row in rows], [records[row] for row in rows]):
                    problems += [(rows[at], problem) for at, problem in replayed.problems]
                    fingerprints.append(replayed.fingerprints)
            listed = [Mismatch(places[row].file, places[row].line, text) for row, text in sorted(problems)[:_LISTED]]
            self.report = CheckReport(
                self.report.records + len(records),
                self.report.mismatches + len(problems),
                self.report.without_target + sum(not record.is_answered for record in records),
                (self.report.first_mismatches + listed)[:_LISTED],
            )
            yield itertools.chain(*fingerprints)

    def _parse(self, fields: Fields) -> Any:
        kind = self._kind_of(fields)
        record = kind.parse(fields)
        self._kinds[type(record)] = kind
        return record

    def _by_kind(self, records: Sequence[object]) -> list[tuple[RecordKind, Sequence[int]]]:
        return [(self._kinds[kind], rows) for kind, rows in rows_by(list(map(type, records))).items()]

    def _verify(self, places: Sequence[Place], records: Sequence[object]) -> None:
        for kind, rows in self._by_kind(records):
            kind.verify([places[row] for row in rows], [records[row] for row in rows])


def round_up(size: int, least: int = 4) -> int:
    """Rounds a size up to a power of two, so that a few compiled programs serve any file."""
    return max(least, 1 << (size - 1).bit_length())


def padded_rows(count: int, cells_a_row: int) -> np.ndarray:
    """Returns the rows in turn, repeated up to a round number."""
    return np.arange(round_up(count, _MIN_CELLS // cells_a_row)) % count
