"""Records from files as one table of walks, parsed once."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from maze_jax.data.walks import Walk, concatenate, stack_records
from maze_jax.errors import InputError
from maze_jax.formats.reader import Place, read
from maze_jax.formats.records import Record, parse_record
from maze_jax.formats.sentences import ABSENT, UNKNOWN

_CHUNK = 8192


@dataclasses.dataclass(frozen=True)
class Table:
    """Walks as NumPy arrays. `source` says in words where a row came from; `parts` names each row's file or family."""

    walks: Walk
    source: Callable[[int], str]
    parts: np.ndarray
    digest: str = ""  # Of the files' text.

    def __len__(self) -> int:
        return len(self.walks.length)


def load_table(paths: Iterable[str], *, is_trace: bool, depth: int | None = None, needs_targets: bool = True) -> Table:
    """Reads the files of one kind of task. A trace keeps its first `depth` actions."""

    digest = hashlib.sha256()

    def parse(fields: Mapping[str, Any]) -> Record:
        record = parse_record(fields)
        digest.update(json.dumps([fields.get(key) for key in ("input", "target", "trace")]).encode())
        if record.is_trace != is_trace:
            kinds = "a position record", "a text trace"
            raise InputError(f"this is {kinds[record.is_trace]}, but the task needs {kinds[is_trace]}")
        if record.sentences is not None:
            record = dataclasses.replace(record, actions=record.actions[:depth], sentences=record.sentences[:depth])
        _check_targets(record, needs_targets)
        return record

    places: list[Place] = []
    chunks = []
    records = read(paths, parse)
    while chunk := list(itertools.islice(records, _CHUNK)):
        places += [place for place, _ in chunk]
        chunks.append(stack_records([record for _, record in chunk]))
    files = np.array([place.file for place in places], object)
    return Table(concatenate(chunks), lambda row: str(places[row]), files, digest.hexdigest())


def _check_targets(record: Record, needed: bool) -> None:
    if record.sentences is not None:
        if UNKNOWN in record.sentences:
            raise InputError(f"the game never prints the sentence of action {record.sentences.index(UNKNOWN) + 1}")
        if needed and ABSENT in record.sentences:
            raise InputError(f"the target is missing: action {record.sentences.index(ABSENT) + 1} has no <TXT>")
    elif needed and record.position is None:
        raise InputError("the target is missing: the record has no 'target'")
    elif needed and not all(0 <= at < side for at, side in zip(record.position or (), record.maze.size, strict=True)):
        raise InputError(f"the target {record.position} is off the board")
