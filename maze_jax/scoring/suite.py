"""The fixed suite: test sets that are regenerated from a seed and held to checksums. No released version may change."""

import contextlib
import hashlib
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import jax

from maze_jax.aliases import Json
from maze_jax.errors import InputError, RunError
from maze_jax.reporting.reports import Report, Scores, Section
from maze_jax.reporting.tables import Table, share

T = TypeVar("T")
RECORDS = 500
_SEED = 1_000_001
# The SHA-256 of each kind's files, joined in order.
_CHECKSUMS = {
    "seq": "b52f91410630e3b5d035b079b0a78b928837360ac5c7a4f10ca481a459a8fa8a",
    "text": "5df1e7ca25599ece900dd44d548952036f61d295cedc9fd85ec3d28bd03ecff0",
    "alphamaze": "62041acd9924caa8e7af7df5ff2394c9b3a404149805480e937c947fdcb6c98e",
}


class SuiteSet(NamedTuple, Generic[T]):
    """One set of the suite. `content` is `records` as a file, and the sets of one task share a `version`."""

    name: str
    group: str
    records: T
    content: bytes
    version: int = 1


class SuiteEntry(Report, frozen=True):
    """The scores on one set, or why the model cannot take it."""

    NOT_IN_JSON = ("scores",)

    group: str
    scores: Scores | None = None
    cannot_take: str | None = None

    def to_dict(self) -> Json:
        return super().to_dict() | (self.scores.to_dict() if self.scores else {})


class SuiteReport(Report, frozen=True):
    """A run's scores on each set of the suite."""

    suite_version: int
    sets: dict[str, SuiteEntry]
    step: int | None = None
    note: str | None = None

    def blocks(self) -> list[Section]:
        def cells(scores: Scores | None) -> list[str]:
            if not scores:
                return ["cannot take it", ""]
            return [share(scores.accuracy, scores.interval), scores.best_baseline()]

        header = [f"Suite {self.suite_version}", "Set", "Accuracy (95 % interval)", "Best trivial predictor"]
        reasons = [f"{name}: {each.cannot_take}" for name, each in self.sets.items() if each.cannot_take]
        rows = [[each.group, name, *cells(each.scores)] for name, each in self.sets.items()]
        scored = {name: each.scores for name, each in self.sets.items() if each.scores}
        seen = [f"{name}: {scores.seen_text()}" for name, scores in scored.items() if scores.seen_records]
        return [Table(header, rows), "\n".join(reasons), "\n".join(seen), self.note]


def verified_sets(kind: str, make: Callable[[int], list[SuiteSet[T]]]) -> list[SuiteSet[T]]:
    """Returns what `make` gives for the suite's seed."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(RuntimeError):  # An accelerator might round a random draw otherwise.
            stack.enter_context(jax.default_device(jax.local_devices(backend="cpu")[0]))
        sets = make(_SEED)
    found = hashlib.sha256(b"".join(each.content for each in sets)).hexdigest()
    if found != _CHECKSUMS[kind]:
        raise RunError(
            f"suite {sets[0].version} for {kind} came out with checksum {found}, not {_CHECKSUMS[kind]}: this JAX, or "
            "its random settings, draw other numbers. Install the versions in constraints.txt"
        )
    return sets


def score_sets(sets: Sequence[SuiteSet[T]], score: Callable[[T], Scores]) -> SuiteReport:
    def entry(each: SuiteSet[T]) -> SuiteEntry:
        try:
            return SuiteEntry(each.group, score(each.records).replace(split="test"))
        except InputError as error:
            return SuiteEntry(each.group, cannot_take=str(error))

    return SuiteReport(sets[0].version, {each.name: entry(each) for each in sets})
