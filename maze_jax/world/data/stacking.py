"""Records as arrays."""

import itertools
from collections.abc import Sequence

import numpy as np
from absl import logging

from maze_jax.aliases import Tree
from maze_jax.env.cells import Tile
from maze_jax.env.maze import Maze
from maze_jax.errors import InputError
from maze_jax.io.chunks import rows_by
from maze_jax.io.reader import Place
from maze_jax.text.hidden_tiles import likeliest_tile, onward_arrows, with_hidden_tile
from maze_jax.text.map_parser import BadMap, parse_maps
from maze_jax.trees import take
from maze_jax.world.answers import format_of
from maze_jax.world.data.records import Record
from maze_jax.world.data.walks import NO_POSITION, Shape, Walk, blank_walks


def shape_of(records: Sequence[Record]) -> Shape:
    sizes = {record.map.size for record in records}
    return Shape(*map(max, zip(*sizes, strict=True)), max(len(record.actions) for record in records))  # type: ignore[call-arg]


def parse_each_size(places: Sequence[Place], records: Sequence[Record]) -> list[tuple[np.ndarray, Maze]]:
    """For each size of map, its rows and their mazes. The first faulty map is refused."""
    parsed, faults = [], []
    for size, rows in rows_by([record.map.size if record.has_map else None for record in records]).items():
        if size is None:
            continue
        try:
            parsed.append((np.array(rows), parse_maps([records[row].map for row in rows])))
        except BadMap as fault:
            faults.append((rows[fault.row], str(fault)))
    if faults:
        row, cause = min(faults)
        raise InputError(f"{places[row]}: {cause}")
    return parsed


def stack_records(places: Sequence[Place], records: Sequence[Record], shape: Shape | None = None) -> Walk:
    """Records as NumPy arrays, padded to `shape`. Here their maps are parsed, and may be refused."""
    walks: Tree = blank_walks(shape or shape_of(records), len(records))
    for rows, mazes in parse_each_size(places, records):
        own, (height, width) = walks.maze, mazes.canvas
        own.sides[rows, :height, :width], own.tiles[rows, :height, :width] = mazes.sides, mazes.tiles
        own.size[rows], own.start[rows], own.pits[rows] = mazes.size, mazes.start, mazes.pits
    _fill_walks(walks, records)
    _settle_readings(walks, places, records)
    return walks


def stack_foreign_records(records: Sequence[Record], shape: Shape) -> Walk:
    """For another simulator's records, and for traces without a map. Their maps are kept as they are drawn."""
    walks: Tree = blank_walks(shape, len(records), foreign=True)
    for row, drawn in enumerate(record.map for record in records):
        lines = np.frombuffer(drawn.text.encode(), np.uint8).reshape(2 * drawn.size[0] + 1, -1)[:, 1:]
        walks.drawn[row, : len(lines), : lines.shape[1]] = lines
        walks.maze.size[row], walks.maze.start[row] = drawn.size, drawn.start
    _fill_walks(walks, records)
    return walks


def _fill_walks(walks: Tree, records: Sequence[Record]) -> None:
    actions = [record.actions for record in records]
    walks.length[:] = list(map(len, actions))
    walks.actions[walks.active] = np.frombuffer(b"".join(actions), np.int8)
    numbers = itertools.chain.from_iterable([record.position or NO_POSITION for record in records])
    walks.position[:] = np.fromiter(numbers, np.int32).reshape(-1, 2)
    if records[0].is_trace:
        walks.sentences[walks.active] = np.concatenate([record.sentences or () for record in records])


def _settle_readings(walks: Tree, places: Sequence[Place], records: Sequence[Record]) -> None:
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
    answers = format_of(record)
    return record.is_answered and np.array_equal(answers.values(walk), answers.values(answers.answered(walk)))
