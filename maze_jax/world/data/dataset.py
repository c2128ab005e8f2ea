"""Records from files as one dataset of walks, parsed once."""

import array
import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax
import numpy as np

from maze_jax.config.families import Family
from maze_jax.errors import InputError
from maze_jax.io.chunks import chunks, collector_paused
from maze_jax.io.reader import Fields, Objects, Place, Source, objects, parse_each
from maze_jax.trees import take
from maze_jax.world.answers import format_of
from maze_jax.world.answers.base import AnswerFormat
from maze_jax.world.data.records import Record, parse_foreign_record, parse_record
from maze_jax.world.data.stacking import parse_each_size, shape_of, stack_foreign_records, stack_records
from maze_jax.world.data.walks import Shape, Walk, blank_walks, concatenate

MAX_DATASET_BYTES = 8 << 30
_MAX_PART_BYTES = 16 << 20


@dataclasses.dataclass(frozen=True)
class WalkDataset:
    """Walks as NumPy arrays. `source` says in words where a row came from; `parts` names each row's file or family."""

    walks: Walk
    source: Callable[[int], str]
    parts: np.ndarray
    answers: AnswerFormat

    def __len__(self) -> int:
        return len(self.walks.length)

    @property
    def has_maps(self) -> bool:
        """False for traces that tell only the board's size and the start."""
        return not (self.answers.is_trace and self.walks.drawn is not None)

    def subset(self, rows: np.ndarray) -> "WalkDataset":
        return WalkDataset(
            take(self.walks, rows), lambda row: self.source(int(rows[row])), self.parts[rows], self.answers
        )

    def digest(self) -> str:
        digest = hashlib.sha256()
        for column in jax.tree.leaves(self.walks):
            digest.update(repr(column.shape).encode())
            digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()


def load_dataset(sources: Iterable[Source], answers: AnswerFormat, depth: int | None = None) -> WalkDataset:
    return make_dataset(objects(sources), answers, depth=depth, needs_maps=False)


@collector_paused()
def make_dataset(
    found: Objects,
    answers: AnswerFormat,
    *,
    depth: int | None = None,
    needs_targets: bool = True,
    needs_maps: bool = True,
    check: Callable[[WalkDataset], None] = lambda dataset: None,
) -> WalkDataset:
    """Takes the records of one kind of task. A trace keeps its first `depth` actions.

    `check` may refuse the dataset. It also sees each part that widens it, before all rows are padded to that.
    """

    have_maps: set[bool] = set()

    def parse(fields: Fields) -> Record:
        if answers.is_foreign:
            record = parse_foreign_record(fields)
        else:
            record = parse_record(fields, needs_map=needs_maps and answers.is_trace)
            if format_of(record) is not answers:
                raise InputError(f"this is {format_of(record).name}, but the task needs {answers.name}")
        have_maps.add(record.has_map)
        if len(have_maps) > 1:
            raise InputError("some traces have a <MAP> block and some have none; give the two kinds apart")
        return answers.usable(record, depth, needs_targets=needs_targets)

    names: list[str] = []
    parts, lines, bounds = [], array.array("q"), Shape(0, 0, 0)
    for places, records, shape in _parts(parse_each(found, parse), answers):
        if answers.is_foreign or not records[0].has_map:
            parts.append(stack_foreign_records(records, shape))
        else:
            parts.append(stack_records(places, records, shape))
        if (wider := Shape(*map(max, bounds, shape))) != bounds:
            check(WalkDataset(parts[-1], lambda row: str(places[row]), np.zeros(len(places)), answers))  # noqa: B023
        _check_size(places[-1], len(names) + len(records), bounds := wider, answers)
        names += [place.file for place in places]
        lines.extend([place.line for place in places])
    files = np.array(names, object)
    check(
        dataset := WalkDataset(
            concatenate(parts),
            lambda row: str(Place(files[row], lines[row])),
            files if names[0] else files + "records",
            answers,
        )
    )
    return dataset


def _parts(
    found: Iterable[tuple[Place, Record]], answers: AnswerFormat
) -> Iterator[tuple[list[Place], list[Record], Shape]]:
    """Chunks, cut smaller where one large record would have many padded to it."""
    for places, records in chunks(found, (lambda places, records: None) if answers.is_foreign else parse_each_size):
        shape = shape_of(records)
        most = max(1, _MAX_PART_BYTES // row_bytes(shape))
        for begin in range(0, len(records), most):
            part = records[begin : begin + most]
            yield places[begin : begin + most], part, shape if most >= len(records) else shape_of(part)


def row_bytes(shape: Shape, *, foreign: bool = False) -> int:
    return sum(column.nbytes for column in jax.tree.leaves(blank_walks(shape, 1, foreign=foreign)))


def _check_size(place: Place, count: int, bounds: Shape, answers: AnswerFormat) -> None:
    if count * row_bytes(bounds, foreign=answers.is_foreign) > MAX_DATASET_BYTES:
        raise InputError(
            f"{place}: padded to their largest board ({bounds.rows}x{bounds.columns}) and longest walk "
            f"({bounds.actions:,}), the {count:,} records up to here exceed the limit of "
            f"{MAX_DATASET_BYTES >> 30} GiB; give the large records apart"
        )


def check_set_fits(key: str, count: int, families: Sequence[Family]) -> None:
    """Refuses a generated set above the limit that files have."""
    bounds = np.max([(family.rows, family.columns, family.horizon or 1) for family in families], 0).tolist()
    if count > (most := MAX_DATASET_BYTES // row_bytes(Shape(*bounds))):
        raise InputError(
            f"{key} is {count:,}, but the limit of {MAX_DATASET_BYTES >> 30} GiB holds {most:,} such records"
        )
