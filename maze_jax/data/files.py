"""Records from files as one table of walks, parsed once."""

import array
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import numpy as np

from maze_jax.data.batches import chunks, shape_of, stack_records
from maze_jax.data.walks import Walk, concatenate
from maze_jax.errors import InputError
from maze_jax.formats.reader import Objects, Place, objects, parse_each
from maze_jax.formats.records import Record, parse_record
from maze_jax.formats.sentences import ABSENT, UNKNOWN

MAX_TABLE_BYTES = 8 << 30


@dataclasses.dataclass(frozen=True)
class Table:
    """Walks as NumPy arrays. `source` says in words where a row came from; `parts` names each row's file or family."""

    walks: Walk
    source: Callable[[int], str]
    parts: np.ndarray

    def __len__(self) -> int:
        return len(self.walks.length)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for column in jax.tree.leaves(self.walks):
            digest.update(repr(column.shape).encode())
            digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()


def load_table(paths: Iterable[str], *, is_trace: bool, depth: int | None = None) -> Table:
    return make_table(objects(paths), is_trace=is_trace, depth=depth)


def make_table(found: Objects, *, is_trace: bool, depth: int | None = None, needs_targets: bool = True) -> Table:
    """Takes the records of one kind of task. A trace keeps its first `depth` actions."""
    names: list[str] = []
    parts, lines, bounds = [], array.array("q"), np.zeros(3, int)
    for places, records in chunks(parse_each(found, functools.partial(_parse, is_trace, depth, needs_targets))):
        shape = shape_of(records)
        bounds = np.maximum(bounds, shape[:3])
        _check_size(places[-1], len(names) + len(records), *bounds.tolist())
        parts.append(stack_records(places, records, shape))
        names += [place.file for place in places]
        lines.extend([place.line for place in places])
    files = np.array(names, object)
    return Table(concatenate(parts), lambda row: str(Place(files[row], lines[row])), files)


def _parse(is_trace: bool, depth: int | None, needs_targets: bool, fields: Mapping[str, Any]) -> Record:
    record = parse_record(fields)
    if (record.sentences is not None) != is_trace:
        kinds = "a position record", "a text trace"
        raise InputError(f"this is {kinds[record.is_trace]}, but the task needs {kinds[is_trace]}")
    if record.sentences is not None:
        record = record._replace(actions=record.actions[:depth], sentences=record.sentences[:depth])
    _check_targets(record, needs_targets)
    return record


def _check_size(place: Place, count: int, rows: int, columns: int, actions: int) -> None:
    if count * (5 * rows * columns + 3 * actions) > MAX_TABLE_BYTES:
        raise InputError(
            f"{place}: padded to their largest board ({rows}x{columns}) and longest walk ({actions:,}), the {count:,} "
            f"records up to here exceed the limit of {MAX_TABLE_BYTES >> 30} GiB; give the large records apart"
        )


def _check_targets(record: Record, needed: bool) -> None:
    if record.sentences is not None:
        if UNKNOWN in record.sentences:
            raise InputError(f"the game never prints the sentence of action {record.sentences.index(UNKNOWN) + 1}")
        if needed and ABSENT in record.sentences:
            raise InputError(f"the target is missing: action {record.sentences.index(ABSENT) + 1} has no <TXT>")
    elif needed:
        if record.position is None:
            raise InputError("the target is missing: the record has no 'target'")
        (row, column), (rows, columns) = record.position, record.map.size
        if not (0 <= row < rows and 0 <= column < columns):
            raise InputError(f"the target {record.position} is off the board")
