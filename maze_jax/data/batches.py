"""A stream of records as batches of arrays, in bounded memory."""

import contextlib
import gc
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from absl import logging

from maze_jax.data.walks import Shape, Walk, answered, blank_walks, take
from maze_jax.env.maze import Maze, Tile
from maze_jax.errors import InputError
from maze_jax.formats.map_parser import BadMap, parse_maps
from maze_jax.formats.reader import Place
from maze_jax.formats.readings import likeliest_tile, onward_arrows, with_hidden_tile
from maze_jax.formats.records import Record

T = TypeVar("T")
_MOST_RECORDS, _MOST_WORK = 4096, 1 << 21
_NO_POSITION = (-1, -1)


def chunks(records: Iterable[tuple[Place, T]]) -> Iterator[tuple[list[Place], list[T]]]:
    """Records of any kind that have a `work`."""
    remaining = iter(records)
    while True:
        places, held, work = list[Place](), list[Any](), 0
        try:
            with collector_paused():
                for place, record in itertools.islice(remaining, _MOST_RECORDS):
                    places.append(place)
                    held.append(record)
                    if (work := work + record.work) > _MOST_WORK:  # type: ignore[attr-defined]
                        break
        except InputError:
            parse_each_size(places, held)  # An earlier fault, in a map, comes first.
            raise
        if not held:
            return
        yield places, held


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Records have no cycles, but so many new objects would have Python search all of JAX's again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def rows_by(keys: Sequence[Hashable]) -> dict[Any, Sequence[int]]:
    if len(set(keys)) == 1:
        return {keys[0]: range(len(keys))}
    groups: dict[Any, Any] = defaultdict(list)
    for row, key in enumerate(keys):
        groups[key].append(row)
    return groups


def shape_of(records: Sequence[Record]) -> Shape:
    sizes = {record.map.size for record in records}
    return Shape(*map(max, zip(*sizes, strict=True)), max(len(record.actions) for record in records))  # type: ignore[call-arg]


def parse_each_size(places: Sequence[Place], records: Sequence[object]) -> list[tuple[np.ndarray, Maze]]:
    """For each size of map, its rows and their mazes. The first faulty map is refused."""
    maps: list[Any] = [record.map if isinstance(record, Record) else None for record in records]
    parsed, faults = [], []
    for size, rows in rows_by([each and each.size for each in maps]).items():
        try:
            parsed += [(np.array(rows), parse_maps([maps[row] for row in rows]))] if size else []
        except BadMap as fault:
            faults.append((rows[fault.row], str(fault)))
    if faults:
        row, cause = min(faults)
        raise InputError(f"{places[row]}: {cause}")
    return parsed


def stack_records(places: Sequence[Place], records: Sequence[Record], shape: Shape | None = None) -> Walk:
    """Records as NumPy arrays, padded to `shape`. Here their maps are parsed, and may be refused."""
    walks = blank_walks(shape or shape_of(records), len(records))
    for rows, mazes in parse_each_size(places, records):
        own, (height, width) = walks.maze, mazes.canvas
        own.sides[rows, :height, :width], own.tiles[rows, :height, :width] = mazes.sides, mazes.tiles
        own.size[rows], own.start[rows], own.pits[rows] = mazes.size, mazes.start, mazes.pits
    actions = [record.actions for record in records]
    walks.length[:] = list(map(len, actions))
    active = np.arange(walks.actions.shape[1]) < walks.length[:, None]
    walks.actions[active] = np.frombuffer(b"".join(actions), np.int8)
    numbers = itertools.chain.from_iterable([record.position or _NO_POSITION for record in records])
    walks.position[:] = np.fromiter(numbers, np.int32).reshape(-1, 2)
    if records[0].is_trace:
        walks.sentences[active] = np.concatenate([record.sentences or () for record in records])
    _settle_readings(walks, places, records)
    return walks


def _settle_readings(walks: Any, places: Sequence[Place], records: Sequence[Record]) -> None:
    """Where the map leaves open what `S` hides, the record's own answers choose."""
    unusual = []
    hidden = walks.maze.tiles[np.arange(len(records)), *walks.maze.start.T]
    for row in np.flatnonzero(hidden == Tile.MOUTH).tolist():
        walk = take(walks, row)
        if not (arrows := onward_arrows(walk.maze)):
            continue
        readings = {tile: walk.replace(maze=with_hidden_tile(walk.maze, tile)) for tile in (Tile.MOUTH, *arrows)}
        fitting = [tile for tile, read in readings.items() if _has_true_answers(read, records[row])]
        walks.maze.tiles[row, *walk.maze.start] = next(iter(fitting), likeliest_tile(arrows))
        if fitting and likeliest_tile(arrows) not in fitting:
            unusual.append(places[row])
    if unusual:
        cause = "S may hide a mouth or an arrow. The answer fits the less likely one, which is taken"
        logging.warning(
            "The map has more than one reading at %s (%d such records): %s.", unusual[0], len(unusual), cause
        )


def _has_true_answers(walk: Walk, record: Record) -> bool:
    if not record.is_answered:
        return False
    true = answered(walk, is_trace=record.is_trace)[0]
    given, expected = (each.sentences if record.is_trace else each.position for each in (walk, true))
    return np.array_equal(given, expected)
