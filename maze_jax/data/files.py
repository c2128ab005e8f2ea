"""Records from files as one table of walks, parsed once."""

import array
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import msgspec
import numpy as np

from maze_jax.config.families import Family
from maze_jax.data.batches import chunks, collector_paused, shape_of, stack_records
from maze_jax.data.walks import Shape, Walk, blank_walks, concatenate, take
from maze_jax.errors import InputError
from maze_jax.formats.reader import Objects, Place, objects, parse_each
from maze_jax.formats.records import Record, parse_record
from maze_jax.formats.sentences import ABSENT, UNKNOWN

MAX_TABLE_BYTES = 8 << 30
_MOST_PART_BYTES = 16 << 20


@dataclasses.dataclass(frozen=True)
class Table:
    """Walks as NumPy arrays. `source` says in words where a row came from; `parts` names each row's file or family."""

    walks: Walk
    source: Callable[[int], str]
    parts: np.ndarray

    def __len__(self) -> int:
        return len(self.walks.length)

    def subset(self, rows: np.ndarray) -> "Table":
        return Table(take(self.walks, rows), lambda row: self.source(int(rows[row])), self.parts[rows])

    def digest(self) -> str:
        digest = hashlib.sha256()
        for column in jax.tree.leaves(self.walks):
            digest.update(repr(column.shape).encode())
            digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()


def load_table(paths: Iterable[str], **options: Any) -> Table:
    return make_table(objects(paths), **options)


@collector_paused()
def make_table(
    found: Objects,
    *,
    is_trace: bool,
    depth: int | None = None,
    needs_targets: bool = True,
    check: Callable[[Table], None] = lambda table: None,
) -> Table:
    """Takes the records of one kind of task. A trace keeps its first `depth` actions.

    `check` may refuse the table. It also sees each part that widens it, before all rows are padded to that.
    """
    names: list[str] = []
    parts, lines, bounds = [], array.array("q"), Shape(0, 0, 0)
    for places, records, shape in _parts(parse_each(found, functools.partial(_parse, is_trace, depth, needs_targets))):
        parts.append(stack_records(places, records, shape))
        if (wider := Shape(*map(max, bounds, shape))) != bounds:
            check(Table(parts[-1], lambda row: str(places[row]), np.zeros(len(places))))  # noqa: B023
        _check_size(places[-1], len(names) + len(records), bounds := wider)
        names += [place.file for place in places]
        lines.extend([place.line for place in places])
    files = np.array(names, object)
    check(table := Table(concatenate(parts), lambda row: str(Place(files[row], lines[row])), files))
    return table


def _parts(found: Iterable[tuple[Place, Record]]) -> Iterator[tuple[list[Place], list[Record], Shape]]:
    """Chunks, cut smaller where one large record would have many padded to it."""
    for places, records in chunks(found):
        shape = shape_of(records)
        most = max(1, _MOST_PART_BYTES // row_bytes(shape))
        for begin in range(0, len(records), most):
            part = records[begin : begin + most]
            yield places[begin : begin + most], part, shape if most >= len(records) else shape_of(part)


def row_bytes(shape: Shape) -> int:
    return sum(column.nbytes for column in jax.tree.leaves(blank_walks(shape, 1)))


def _parse(is_trace: bool, depth: int | None, needs_targets: bool, fields: Mapping[str, Any]) -> Record:
    record = parse_record(fields)
    if (record.sentences is not None) != is_trace:
        kinds = "a position record", "a text trace"
        raise InputError(f"this is {kinds[record.is_trace]}, but the task needs {kinds[is_trace]}")
    if record.sentences is not None:
        record = msgspec.structs.replace(record, actions=record.actions[:depth], sentences=record.sentences[:depth])
    _check_targets(record, needs_targets)
    return record


def _check_size(place: Place, count: int, bounds: Shape) -> None:
    if count * row_bytes(bounds) > MAX_TABLE_BYTES:
        raise InputError(
            f"{place}: padded to their largest board ({bounds.rows}x{bounds.columns}) and longest walk "
            f"({bounds.actions:,}), the {count:,} records up to here exceed the limit of {MAX_TABLE_BYTES >> 30} GiB; "
            "give the large records apart"
        )


def check_set_fits(key: str, count: int, families: Sequence[Family]) -> None:
    """Refuses a generated set above the limit that files have."""
    bounds = np.max([(family.rows, family.columns, family.horizon or 1) for family in families], 0).tolist()
    if count > (most := MAX_TABLE_BYTES // row_bytes(Shape(*bounds))):
        raise InputError(
            f"{key} is {count:,}, but the limit of {MAX_TABLE_BYTES >> 30} GiB holds {most:,} such records"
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
        if max(-row, row + 1 - rows, 0) + max(-column, column + 1 - columns, 0) > 1:
            raise InputError(f"the target {record.position} is off the board, and not a cell beyond its exit")
