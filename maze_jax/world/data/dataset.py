"""Records from files as one dataset of walks, parsed once."""

import array
import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax
import numpy as np
from absl import logging

from maze_jax.config.families import Family
from maze_jax.errors import InputError
from maze_jax.io.chunks import chunks, collector_paused
from maze_jax.io.reader import Fields, Objects, Place, Source, objects, parse_each
from maze_jax.trees import take
from maze_jax.world.answers import AnswerFormat
from maze_jax.world.data.records import Record
from maze_jax.world.data.stacking import shape_of
from maze_jax.world.data.walks import Shape, Walk, blank_walks, concatenate
from maze_jax.world.simulators import MAPLESS_TRACES, MAZE_GAME, Simulator

MAX_DATASET_BYTES = 8 << 30
_MAX_PART_BYTES = 16 << 20


@dataclasses.dataclass(frozen=True)
class WalkDataset:
    """Walks as NumPy arrays.

    Attributes:
        walks: one row for each record.
        source: says in words where a row came from, such as a file and a line.
        parts: the name of each row's file or family.
        answers: the format of the answers.
        simulator: the world that the walks are in.
    """

    walks: Walk
    source: Callable[[int], str]
    parts: np.ndarray
    answers: AnswerFormat
    simulator: Simulator = MAZE_GAME

    def __len__(self) -> int:
        return len(self.walks.length)

    @property
    def has_maps(self) -> bool:
        """False for traces that tell only the board's size and the start."""
        return self.simulator.shows_layouts

    def subset(self, rows: np.ndarray) -> "WalkDataset":
        return dataclasses.replace(
            self, walks=take(self.walks, rows), source=lambda row: self.source(int(rows[row])), parts=self.parts[rows]
        )

    def digest(self) -> str:
        """Returns a digest of the walks. Stored runs hold such digests, so its values may never change."""
        digest = hashlib.sha256()
        for column in jax.tree.leaves(self.walks):
            digest.update(repr(column.shape).encode())
            digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()

    def warn_of_wrong_labels(self) -> None:
        wrong = self.simulator.mislabelled(self.walks, self.answers)
        if wrong.any():
            logging.warning(
                "Wrong labels: %d of %d records disagree with the environment, first at %s. `check` lists them.",
                wrong.sum(),
                len(self),
                self.source(int(wrong.argmax())),
            )


def load_dataset(sources: Iterable[Source], answers: AnswerFormat, depth: int | None = None) -> WalkDataset:
    """Reads records of our game, without asking whether a model can take them."""
    return make_dataset(objects(sources), answers, depth=depth, needs_maps=False)


@collector_paused()
def make_dataset(
    found: Objects,
    answers: AnswerFormat,
    simulator: Simulator = MAZE_GAME,
    *,
    depth: int | None = None,
    needs_targets: bool = True,
    needs_maps: bool = True,
    check: Callable[[WalkDataset], None] = lambda dataset: None,
) -> WalkDataset:
    """Parses JSON objects into a dataset.

    Args:
        found: the objects, each with its place.
        answers: the format that every record must have.
        simulator: the world that the records come from.
        depth: a trace keeps only this many actions.
        needs_targets: whether to refuse a record without its answers.
        needs_maps: whether to refuse a trace without its map.
        check: may refuse the dataset. It also sees each part that widens the dataset, so that one huge record is
            refused before all rows are padded to its size.
    """
    have_maps: set[bool] = set()

    def parse(fields: Fields) -> Record:
        record = simulator.parse(fields, answers, needs_map=needs_maps)
        have_maps.add(record.has_map)
        if len(have_maps) > 1:
            raise InputError("some traces have a <MAP> block and some have none; give the two kinds apart")
        return answers.usable(record, depth, needs_targets=needs_targets)

    parts: list[Walk] = []
    names: list[str] = []
    lines = array.array("q")  # A `Place` for each of millions of records would take far more memory.
    bounds = Shape(0, 0, 0)
    origin = simulator
    for places, records, shape in _parts(parse_each(found, parse), simulator):
        origin = simulator if records[0].has_map else MAPLESS_TRACES
        walks = origin.stack(places, records, shape)
        wider = Shape(*map(max, bounds, shape))
        if wider != bounds:
            bounds = wider
            check(WalkDataset(walks, _namer(places), np.zeros(len(places)), answers, origin))
        _check_size(places[-1], len(names) + len(records), bounds, with_drawing=walks.drawn is not None)
        parts.append(walks)
        names += [place.file for place in places]
        lines.extend([place.line for place in places])

    files = np.array(names, object)
    part_names = files if names[0] else files + "records"  # Records from a list have no file.
    dataset = WalkDataset(
        concatenate(parts), lambda row: str(Place(files[row], lines[row])), part_names, answers, origin
    )
    check(dataset)
    return dataset


def row_bytes(shape: Shape, *, with_drawing: bool = False) -> int:
    """Returns the memory that one walk of this shape takes."""
    return sum(column.nbytes for column in jax.tree.leaves(blank_walks(shape, 1, with_drawing=with_drawing)))


def check_set_fits(key: str, count: int, families: Sequence[Family]) -> None:
    """Refuses a generated set that is above the limit for files."""
    bounds = np.max([(family.rows, family.columns, family.horizon or 1) for family in families], 0).tolist()
    max_count = MAX_DATASET_BYTES // row_bytes(Shape(*bounds))
    if count > max_count:
        raise InputError(
            f"{key} is {count:,}, but the limit of {MAX_DATASET_BYTES >> 30} GiB holds {max_count:,} such records"
        )


def _parts(
    found: Iterable[tuple[Place, Record]], simulator: Simulator
) -> Iterator[tuple[list[Place], list[Record], Shape]]:
    """Yields the records in chunks, which are cut smaller where one large record would have many padded to it."""
    for places, records in chunks(found, simulator.check_maps):
        shape = shape_of(records)
        part_size = max(1, _MAX_PART_BYTES // row_bytes(shape))
        if part_size >= len(records):
            yield places, records, shape
            continue
        for begin in range(0, len(records), part_size):
            rows = slice(begin, begin + part_size)
            yield places[rows], records[rows], shape_of(records[rows])


def _namer(places: Sequence[Place]) -> Callable[[int], str]:
    return lambda row: str(places[row])


def _check_size(place: Place, count: int, bounds: Shape, *, with_drawing: bool) -> None:
    if count * row_bytes(bounds, with_drawing=with_drawing) > MAX_DATASET_BYTES:
        raise InputError(
            f"{place}: padded to their largest board ({bounds.rows}x{bounds.columns}) and longest walk "
            f"({bounds.actions:,}), the {count:,} records up to here exceed the limit of "
            f"{MAX_DATASET_BYTES >> 30} GiB; give the large records apart"
        )
