"""Turning parsed records into the arrays of a `Walk`. This is where the meaning of their maps is checked."""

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
    """Returns the smallest shape that holds every record."""
    rows, columns = zip(*{record.map.size for record in records}, strict=True)
    return Shape(max(rows), max(columns), max(len(record.actions) for record in records))


def parse_each_size(places: Sequence[Place], records: Sequence[Record]) -> list[tuple[np.ndarray, Maze]]:
    """Returns, for each size of map, its rows and their mazes. It refuses the first faulty map."""
    parsed = []
    faults = []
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
    """Returns the records as NumPy arrays, padded to `shape`. It parses their maps, and may refuse one."""
    walks: Tree = blank_walks(shape or shape_of(records), len(records))
    for rows, mazes in parse_each_size(places, records):
        height, width = mazes.canvas
        walks.maze.sides[rows, :height, :width] = mazes.sides
        walks.maze.tiles[rows, :height, :width] = mazes.tiles
        walks.maze.size[rows] = mazes.size
        walks.maze.start[rows] = mazes.start
        walks.maze.pits[rows] = mazes.pits
    _fill_walks(walks, records)
    _settle_readings(walks, places, records)
    return walks


def stack_drawings(records: Sequence[Record], shape: Shape) -> Walk:
    """Returns the records as NumPy arrays, with their maps kept as they are drawn and not parsed."""
    walks: Tree = blank_walks(shape, len(records), with_drawing=True)
    for row, drawn in enumerate(record.map for record in records):
        # Each line of the text begins with its newline, which is dropped.
        lines = np.frombuffer(drawn.text.encode(), np.uint8).reshape(2 * drawn.size[0] + 1, -1)[:, 1:]
        walks.drawn[row, : len(lines), : lines.shape[1]] = lines
        walks.maze.size[row] = drawn.size
        walks.maze.start[row] = drawn.start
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
    """Where the map leaves open what `S` hides, puts there the tile that fits the record's own answers."""
    unusual = []
    hidden = walks.maze.tiles[np.arange(len(records)), *walks.maze.start.T]
    for row in np.flatnonzero(hidden == Tile.MOUTH).tolist():
        walk = take(walks, row)
        arrows = onward_arrows(walk.maze)
        if not arrows:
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
