"""The base of every result: typed fields that also give JSON, text, and HTML for a notebook."""

import functools
import json
from collections.abc import Sequence
from typing import ClassVar, Self

import msgspec

from maze_jax.aliases import Json
from maze_jax.reporting.tables import Sheet, as_html, printable_lines

Section = str | Sheet | None  # A paragraph or a table. An empty one is left out.


class Report(msgspec.Struct, frozen=True):
    NOT_IN_JSON: ClassVar[tuple[str, ...]] = ()

    def to_dict(self) -> Json:
        """What the verb prints with `--json`. An optional field that is None is left out."""
        values = ((name, getattr(self, name), is_required) for name, is_required in _json_fields(type(self)))
        return {name: _plain(value) for name, value, is_required in values if is_required or value is not None}

    def blocks(self) -> list[Section]:
        """The report for people."""
        return [Sheet(["Name", "Value"], [[name, str(value)] for name, value in self.to_dict().items()])]

    def replace(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

    def __repr__(self) -> str:
        shown = filter(None, self.blocks())
        return "\n\n".join(each.markdown() if isinstance(each, Sheet) else printable_lines(each) for each in shown)

    def _repr_html_(self) -> str:
        paragraph = '<pre style="white-space: pre-wrap">{}</pre>'.format
        shown = filter(None, self.blocks())
        return "\n".join(each.html() if isinstance(each, Sheet) else paragraph(as_html(each)) for each in shown)


class Prediction(Report, frozen=True, kw_only=True):
    """A model's whole answer to one record, and where the record came from."""

    prediction: str
    source: str | None = None


class Predictions(Report, frozen=True):
    records: int
    predictions: Sequence[Prediction]

    def blocks(self) -> list[Section]:
        return ["\n".join(json.dumps(each.to_dict()) for each in self.predictions)]


class Scores(Report, frozen=True, kw_only=True):
    """What every task measures. `interval` is the 95 % interval of `accuracy`.

    `step` is where the weights are from, `note` what to know before trusting the score, and `mistakes`, if they were
    asked for, the wrong answers.
    """

    NOT_IN_JSON: ClassVar[tuple[str, ...]] = ("mistakes",)

    accuracy: float
    interval: list[float] | None = None
    records: int | None = None
    loss: float | None = None
    step: int | None = None
    note: str | None = None
    mistakes: Sequence[Prediction] | None = None

    def headline(self) -> list[Section]:
        """The part that is shown at the end of training."""
        return self.blocks()

    def best_baseline(self) -> str:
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


@functools.cache
def _json_fields(kind: type[Report]) -> list[tuple[str, bool]]:
    return [(each.name, each.required) for each in msgspec.structs.fields(kind) if each.name not in kind.NOT_IN_JSON]


def _plain(value: object) -> object:
    if isinstance(value, Report):
        return value.to_dict()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value
