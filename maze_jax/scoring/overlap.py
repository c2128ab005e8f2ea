"""What held-out records share with training records. A layout is the walls, the exit, the rivers and the pits."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from maze_jax.env.cells import Tile
from maze_jax.env.maze import Maze
from maze_jax.reporting.reports import Report
from maze_jax.trees import Array

_CELLS_AT_ONCE = 1 << 20


class Fingerprint(NamedTuple):
    """Digests of a layout, of a map, which adds the objects and the start, and of an input, which adds the question."""

    layout: bytes
    map: bytes
    input: bytes


def fingerprint(sides: Array, tiles: Array, cells: Array, actions: Array | tuple[()] = ()) -> Fingerprint:
    """Returns a record's fingerprint. `sides` and `tiles` have no padding, and `cells` are the start and any target."""
    parts = (
        [np.array(tiles.shape, np.int32), sides, tiles * (tiles >= Tile.MOUTH)],
        [tiles, np.asarray(cells, np.int32)],
        [np.asarray(actions, np.int8)],
    )
    return _digests(*parts)


def text_fingerprint(layout: str, whole: str, actions: Array) -> Fingerprint:
    """Returns the fingerprint of a record whose map is known only as text."""
    texts = ([np.frombuffer(text.encode(), np.uint8)] for text in (layout, whole))
    return _digests(*texts, [np.asarray(actions, np.int8)])


def _digests(*parts: Iterable[Array]) -> Fingerprint:
    digest = hashlib.blake2b(digest_size=12)
    digests = []
    # One digest runs on through the parts, so each covers those before it.
    for arrays in parts:
        digest.update(b"".join(array.tobytes() for array in arrays))
        digests.append(digest.digest())
    return Fingerprint(*digests)


def layout_labels(mazes: Maze) -> np.ndarray:
    """Returns a 64-bit label of each layout in a stack of mazes, as the `layouts` of `mean_interval`."""
    tiles_NHW = np.asarray(mazes.tiles)
    sides_NHW = np.asarray(mazes.sides).astype(np.uint8) @ np.array([1, 4, 16, 64], np.uint8)
    terrain_NHW = np.where(tiles_NHW >= Tile.MOUTH, tiles_NHW, 0).astype(np.uint16)
    size_N211 = np.asarray(mazes.size)[..., None, None]
    board_NHW = np.all(np.indices(mazes.canvas) < size_N211, axis=1)
    return grid_labels((1 + sides_NHW.astype(np.uint16) + 256 * terrain_NHW) * board_NHW)


def grid_labels(codes_NHW: np.ndarray) -> np.ndarray:
    """Hashes each grid of 16-bit codes. Zeros are padding, and leave the label as it is.

    Stored runs keep these labels, so the hash must not change.
    """
    rows, columns = np.indices(codes_NHW.shape[1:], np.uint64)
    places = (rows << 40) + (columns << 16)
    labels = np.zeros(len(codes_NHW), np.uint64)
    chunk = max(1, _CELLS_AT_ONCE // places.size)
    for begin in range(0, len(labels), chunk):
        codes = codes_NHW[begin : begin + chunk].astype(np.uint64)
        labels[begin : begin + chunk] = np.sum(_scramble(places + codes), axis=(1, 2), where=codes > 0)
    return labels


def _scramble(bits: np.ndarray) -> np.ndarray:
    """Mixes the bits of a uint64, by SplitMix64's finaliser."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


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
    """Counts what the held-out records share with the training records."""
    layouts = set()
    maps = set()
    inputs = set()
    train_records = 0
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
