"""A file of answers from a model of any framework, paired with its records."""

import filecmp
import os
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from absl import logging

from maze_jax.errors import InputError
from maze_jax.io.reader import Fields, Place, Source, read, text_field


class AnswerLine(NamedTuple):
    place: Place
    text: str
    source: object


def read_answers(source: Sequence[Source]) -> list[AnswerLine]:
    return [AnswerLine(place, *fields) for place, fields in read(source, _prediction)]


def _prediction(fields: Fields) -> tuple[str, object]:
    if "prediction" not in fields:
        raise InputError("the record has no 'prediction' key")
    # A provider gives null for a request that it refused or lost, which is one record without an answer.
    text = "" if fields["prediction"] is None else text_field(fields, "prediction")
    return text, fields.get("source")


def check_pairing(lines: list[AnswerLine], sources: Sequence[str]) -> None:
    """Refuses a wrong count, and warns of other sources, since predictions are paired with records by order alone."""
    if len(lines) != len(sources):
        given = lines[0].place.file or "the list"
        raise InputError(f"{given} has {len(lines):,} predictions, but --data has {len(sources):,} records")
    others = [(line, source) for line, source in zip(lines, sources, strict=True) if not _may_mean(line.source, source)]
    if others:
        line, source = others[0]
        warn_of_lines(
            [line for line, _ in others], len(lines), f"name another source: {line.source!r} is scored against {source}"
        )


def _may_mean(given: object, source: str) -> bool:
    """Returns whether the `source` that a prediction gives may stand for a record's."""
    if given == source or not isinstance(given, str):
        return True
    named = re.fullmatch(r"(.+?)(?:, line ([0-9]+))?", given)
    if not named:
        return True
    given_file, given_line = named.groups()
    file, _, line = source.rpartition(", line ")
    if given_line not in (None, line):
        return False
    if os.path.isfile(given_file) and os.path.isfile(file):  # noqa: PTH113 (unlike Path's, it never raises)
        return filecmp.cmp(given_file, file)
    if not given_line and ".json" not in given_file:  # It is the user's own label, and names no file.
        return True
    # A file that is not here may have moved, so its name decides.
    return PurePath(given_file).name == PurePath(file).name


def warn_of_lines(affected: Sequence[AnswerLine], count: int, problem: str) -> None:
    logging.warning("%d of %d predictions, first at %s, %s.", len(affected), count, affected[0].place, problem)
