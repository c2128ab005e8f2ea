"""The base of every result: typed fields that also give JSON, text, and HTML for a notebook."""

import functools
import json
from collections.abc import Sequence
from typing import ClassVar, Self

import msgspec

from maze_jax.aliases import Json
from maze_jax.reporting.tables import Table, as_html, printable_lines, share

Section = str | Table | None  # A paragraph or a table. An empty one is left out.
MIN_LAYOUTS = 5
TOO_FEW_LAYOUTS = f"A score on fewer than {MIN_LAYOUTS} different layouts has no interval."
GIVEN = "given"  # The split of records or mazes that the caller names.


class Report(msgspec.Struct, frozen=True):
    """A result. Its fields make the JSON, and `blocks` makes the text and the HTML."""

    NOT_IN_JSON: ClassVar[tuple[str, ...]] = ()
    INTERVAL: ClassVar[str] = ""  # A field that is None where there are too few layouts, which the JSON then says.

    def to_dict(self) -> Json:
        """Returns what the verb prints with `--json`. An optional field that is None is left out."""
        fields = {}
        for name, is_required in _json_fields(type(self)):
            value = getattr(self, name)
            if is_required or value is not None:
                fields[name] = _plain(value)
        if self.INTERVAL and getattr(self, self.INTERVAL) is None:
            fields |= {self.INTERVAL: None, "no_interval": TOO_FEW_LAYOUTS}
        return fields

    def blocks(self) -> list[Section]:
        """Returns the paragraphs and tables that people read."""
        return [Table(["Name", "Value"], [[name, str(value)] for name, value in self.to_dict().items()])]

    def replace(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

    def __repr__(self) -> str:
        return "\n\n".join(_as_text(block) for block in self.blocks() if block)

    def _repr_html_(self) -> str:
        return "\n".join(_as_html(block) for block in self.blocks() if block)


class Prediction(Report, frozen=True, kw_only=True):
    """A model's whole answer to one record, and where the record came from."""

    prediction: str
    source: str | None = None


class Predictions(Report, frozen=True):
    """A model's answers, in the order of the records."""

    records: int
    predictions: Sequence[Prediction]

    def blocks(self) -> list[Section]:
        return ["\n".join(json.dumps(each.to_dict()) for each in self.predictions)]


class Scores(Report, frozen=True, kw_only=True):
    """What every task measures. `interval` is the 95 % interval of `accuracy`.

    Attributes:
        split: what was scored: `valid`, `test`, or `given` for records that the caller named.
        seen_records: how many records have a layout that the run trained on, or None if that is not known.
        unseen: the scores of the other records, if there are any.
        step: where the weights are from.
        note: what else to know about the score.
        mistakes: the wrong answers, if they were asked for.
    """

    NOT_IN_JSON: ClassVar[tuple[str, ...]] = ("mistakes",)
    METRIC: ClassVar[str] = "accuracy"  # What people are told that `accuracy` is.

    split: str | None = None
    accuracy: float
    interval: list[float] | None = None
    records: int | None = None
    seen_records: int | None = None
    unseen: "Scores | None" = None
    loss: float | None = None
    step: int | None = None
    note: str | None = None
    mistakes: Sequence[Prediction] | None = None

    def to_dict(self) -> Json:
        fields = super().to_dict()
        if self.split:
            fields.setdefault("seen_records", None)
            fields.setdefault("unseen", None)
        return fields

    def seen_text(self) -> str | None:
        """Says how many records have a layout that the run trained on, and how the others score."""
        if not self.seen_records:
            return None
        if self.unseen is None:
            return f"The run trained on the layouts of all {self.seen_records:,} records: none tests a new layout."
        return (
            f"The run trained on the layouts of {self.seen_records:,} of the {self.records:,} records. "
            f"On the other {self.unseen.records:,}: {share(self.unseen.accuracy, self.unseen.interval)}"
        )

    def headline(self) -> list[Section]:
        """Returns the part that is shown at the end of training."""
        return self.blocks()

    def best_baseline(self) -> str:
        """Returns a table's cell for the strongest baseline, or a dash if the task has none."""
        return "-"


class Written(Report, frozen=True, kw_only=True):
    """What was written, and where."""

    NOT_IN_JSON = ("message",)

    message: str
    out: str | None = None
    records: int | None = None
    parameters: int | None = None
    step: int | None = None
    files: list[str] | None = None
    suite_version: int | None = None

    def blocks(self) -> list[Section]:
        return [self.message]


def _as_text(block: str | Table) -> str:
    return block.markdown() if isinstance(block, Table) else printable_lines(block)


def _as_html(block: str | Table) -> str:
    return block.html() if isinstance(block, Table) else f'<pre style="white-space: pre-wrap">{as_html(block)}</pre>'


@functools.cache
def _json_fields(kind: type[Report]) -> list[tuple[str, bool]]:
    """Returns the name of each field that the JSON has, and whether it is required."""
    return [(each.name, each.required) for each in msgspec.structs.fields(kind) if each.name not in kind.NOT_IN_JSON]


def _plain(value: object) -> object:
    """Turns reports and arrays, at any depth, into dictionaries and lists."""
    if isinstance(value, Report):
        return value.to_dict()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value
