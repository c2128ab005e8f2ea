"""What held-out records share with training records. A layout is the walls, the exit, the rivers and the pits."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from maze_jax.env.cells import Tile
from maze_jax.env.maze import Maze
from maze_jax.reporting.reports import Report
from maze_jax.trees import Array


class Fingerprint(NamedTuple):
    """Digests of a layout, of a map, which adds the objects and the start, and of an input, which adds the question."""

    layout: bytes
    map: bytes
    input: bytes


def fingerprint(sides: Array, tiles: Array, cells: Array, actions: Array | tuple[()] = ()) -> Fingerprint:
    """`sides` and `tiles` have no padding. `cells` are the start and any target."""
    parts = (
        [np.array(tiles.shape, np.int32), sides, tiles * (tiles >= Tile.MOUTH)],
        [tiles, np.asarray(cells, np.int32)],
        [np.asarray(actions, np.int8)],
    )
    return _digests(*parts)


def layout_labels(mazes: Maze) -> np.ndarray:
    """Returns the digest of each layout in a stack of mazes, as the `layouts` of `mean_interval`."""
    boards = zip(np.asarray(mazes.sides), np.asarray(mazes.tiles), np.asarray(mazes.size), strict=True)
    return np.array([fingerprint(sides[:h, :w], tiles[:h, :w], np.zeros(0)).layout for sides, tiles, (h, w) in boards])


def text_fingerprint(layout: str, whole: str, actions: Array) -> Fingerprint:
    """Of a map that is known only as text."""
    texts = ([np.frombuffer(text.encode(), np.uint8)] for text in (layout, whole))
    return _digests(*texts, [np.asarray(actions, np.int8)])


def _digests(*parts: Iterable[Array]) -> Fingerprint:
    digest, digests = hashlib.blake2b(digest_size=12), []
    for arrays in parts:
        digest.update(b"".join(array.tobytes() for array in arrays))
        digests.append(digest.digest())
    return Fingerprint(*digests)


class Overlap(Report, frozen=True):
    """Counts of held-out records. A duplicate repeats the input of an earlier record on its own side."""

    records: int
    shared_records: int
    shared_maps: int
    shared_layouts: int
    duplicates: int
    train_records: int
    train_duplicates: int


def overlap(train: Iterable[Fingerprint], held_out: Iterable[Fingerprint]) -> Overlap:
    layouts, maps, inputs, train_records = set(), set(), set(), 0
    for seen in train:
        layouts.add(seen.layout)
        maps.add(seen.map)
        inputs.add(seen.input)
        train_records += 1
    records = list(held_out)
    return Overlap(
        records=len(records),
        shared_records=sum(record.input in inputs for record in records),
        shared_maps=sum(record.map in maps for record in records),
        shared_layouts=sum(record.layout in layouts for record in records),
        duplicates=len(records) - len({record.input for record in records}),
        train_records=train_records,
        train_duplicates=train_records - len(inputs),
    )
