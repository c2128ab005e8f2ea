"""Final-map records, held to a world's own rules."""

import functools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.errors import InputError
from maze_jax.grid_worlds.base import GridWorld, require
from maze_jax.grid_worlds.contract import blaming
from maze_jax.grid_worlds.records import Record, parse_record, stack_records, to_rows
from maze_jax.grid_worlds.walks import Walk, replay
from maze_jax.io.reader import Place
from maze_jax.scoring.checker import RecordKind, Replayed, round_up
from maze_jax.scoring.overlap import Fingerprint, text_fingerprint
from maze_jax.trees import stack, take


def record_kind(world: GridWorld) -> RecordKind:
    """Returns how `Checker` reads and replays the records of a world."""
    require(world, "from_grid", "replaying records")
    return RecordKind(parse_record, functools.partial(_replay_records, world))


def true_walks(world: GridWorld, walks: Walk, places: Sequence[object], *, frames: bool = False) -> Walk:
    """Replays a stack of walks from their first grids. A grid that is no state of the world is refused by its place."""
    require(world, "from_grid", "beginning from a given map")
    count = len(walks.first)
    # A round number of rows, so that a few compiled programs serve any file.
    padded = take(walks, np.arange(round_up(count, 1)) % count)
    with blaming(world, "from_grid"):
        true = take(jax.device_get(_replay_stack(world, padded, frames=frames)), slice(count))
    misread = np.argwhere(true.first != walks.first)
    if len(misread):
        index, row, column = misread[0].tolist()
        raise InputError(
            f"{places[index]}: the map is no state of {type(world).__name__}, whose `from_grid` does not keep cell "
            f"({row}, {column}). Has it no player, or two?"
        )
    return true


def true_walk(world: GridWorld, first_HW: np.ndarray, actions: Sequence[int], place: object) -> Walk:
    """Returns the walk of some actions from one grid, with its frames."""
    fields: list[Tree] = [first_HW, np.array(actions, np.int32), np.int32(len(actions)), first_HW, np.int32(0)]
    return take(true_walks(world, stack([Walk(*fields)]), [place], frames=True), 0)


def check_starts(world: GridWorld, grids_NHW: np.ndarray, places: Sequence[object]) -> None:
    """Refuses a grid that is no state of the world."""
    zeros = np.zeros(len(grids_NHW), np.int32)
    fields: list[Tree] = [grids_NHW, zeros[:, None], zeros, grids_NHW, zeros]
    true_walks(world, Walk(*fields), places)


@functools.partial(jax.jit, static_argnames=("world", "frames"))
def _replay_stack(world: GridWorld, walks: Walk, *, frames: bool) -> Walk:
    def replay_one(walk: Walk) -> Walk:
        state = world.from_grid(walk.first.astype(jnp.int32))
        return replay(world, state, walk.actions, length=walk.length, frames=frames)

    return jax.vmap(replay_one)(walks)


def _replay_records(world: GridWorld, places: Sequence[Place], records: Sequence[Record]) -> Iterator[Replayed]:
    for rows, walks in stack_records(records, world.symbols, world.actions, places):
        true = true_walks(world, walks, [places[row] for row in rows])
        problems = []
        for index in np.flatnonzero(np.any(true.final != walks.final, (1, 2))).tolist():
            if records[rows[index]].is_answered:
                problems.append((rows[index], _difference(walks.final[index], true.final[index], world.symbols)))
        yield Replayed(problems, _fingerprints(world, walks))


def _difference(given_HW: Tree, true_HW: Tree, symbols: str) -> str:
    cells = np.argwhere(given_HW != true_HW)
    cell = tuple(cells[0].tolist())
    text = f"the target has {symbols[given_HW[cell]]!r} in cell {cell}, but the world gives {symbols[true_HW[cell]]!r}"
    return text if len(cells) == 1 else f"{text}; {len(cells):,} cells differ"


def _fingerprints(world: GridWorld, walks: Walk) -> Iterator[Fingerprint]:
    # Printable symbols never are a tab, so it can stand for all that is not layout.
    layout = "".join(symbol if symbol in (world.layout or world.symbols) else "\t" for symbol in world.symbols)
    for first, actions, length in zip(*map(np.asarray, (walks.first, walks.actions, walks.length)), strict=True):
        texts = ["\n".join(to_rows(first, symbols)) for symbols in (layout, world.symbols)]
        yield text_fingerprint(texts[0], texts[1], actions[:length])
