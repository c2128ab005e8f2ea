"""Sets of walks whose maps may differ in size, from records or from a world."""

import dataclasses
import hashlib
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax import trees
from maze_jax.errors import InputError
from maze_jax.final_map.base import OUTSIDE, Vocabulary
from maze_jax.grid_worlds import GridWorld, Walk
from maze_jax.grid_worlds.records import Record, stack_records, to_actions, to_rows
from maze_jax.io.reader import Place

MAX_SET_BYTES = 4 << 30


@dataclasses.dataclass(frozen=True)
class WalkSet:
    """Walks in NumPy arrays.

    Attributes:
        stacks: for each shape, the numbers of its walks and their stack.
        sources: for each walk, its file and line or its world.
    """

    stacks: Sequence[tuple[Sequence[int], Walk]]
    sources: Sequence[str]

    def __len__(self) -> int:
        return len(self.sources)

    @classmethod
    def of_records(cls, found: Sequence[tuple[Place, Record]], vocabulary: Vocabulary) -> "WalkSet":
        """Refuses a record that has a symbol or an action beyond the vocabulary."""
        places, records = zip(*found, strict=True)
        stacks = []
        for rows, walks in stack_records(records, vocabulary.symbols, vocabulary.actions, places):
            stacks.append((rows, walks.replace(actions=walks.actions[:, : walks.length.max()])))
        return cls(stacks, list(map(str, places)))

    @classmethod
    def of_worlds(cls, named_stacks: Sequence[tuple[str, Walk]]) -> "WalkSet":
        stacks = []
        sources: list[str] = []
        for name, walks in named_stacks:
            count = len(walks.length)
            stacks.append((range(len(sources), len(sources) + count), walks))
            sources += [f"{name}, walk {number}" for number in range(1, count + 1)]
        return cls(stacks, sources)

    def each(self) -> list[Walk]:
        """Returns the single walks, in order."""
        walks = {number: trees.take(stack, row) for rows, stack in self.stacks for row, number in enumerate(rows)}
        return [walks[number] for number in range(len(self))]

    def table(self) -> Walk:
        """Returns one stack, padded to the largest map and the longest walk."""
        sizes = [(*walks.first.shape[1:], walks.actions.shape[1]) for _, walks in self.stacks]
        rows, columns, horizon = np.max(sizes, 0).tolist()
        check_set_fits(len(self), rows, columns, horizon)
        return trees.join_rows([pad_walks(walks, rows, columns, horizon) for _, walks in self.stacks])


def check_set_fits(count: int, rows: int, columns: int, horizon: int) -> None:
    if count * (2 * rows * columns + 4 * horizon) > MAX_SET_BYTES:
        raise InputError(
            f"{count:,} walks, each with room for {rows}x{columns} cells and {horizon:,} actions, "
            f"take more than the limit of {MAX_SET_BYTES >> 30} GiB"
        )


def pad_walks(walks: Walk, rows: int, columns: int, horizon: int) -> Walk:
    """Pads a stack's grids with `OUTSIDE`, and its actions with ones that are not taken."""

    def grown(array: jax.Array, sizes: tuple[int, ...], value: int) -> jax.Array:
        widths = [(0, size - present) for size, present in zip(sizes, array.shape[1:], strict=True)]
        return jnp.pad(array, [(0, 0), *widths], constant_values=value)

    return walks.replace(
        first=grown(walks.first, (rows, columns), OUTSIDE),
        final=grown(walks.final, (rows, columns), OUTSIDE),
        actions=grown(walks.actions, (horizon,), 0),
        frames=None if walks.frames is None else grown(walks.frames, (horizon, rows, columns), OUTSIDE),
    )


def translate_grids(grids: np.ndarray, symbols: str, vocabulary: Vocabulary) -> np.ndarray:
    """Returns grids of a world's symbols as grids of a model's, which may number them otherwise."""
    table = np.array([vocabulary.symbols.find(symbol) for symbol in symbols])
    for index in np.unique(grids):
        if table[index] < 0:
            raise InputError(f"a map has {symbols[index]!r}, but the model's symbols are {vocabulary.symbols!r}")
    return table.astype(np.uint8)[grids]


def translate_walks(walks: Walk, world: GridWorld, vocabulary: Vocabulary) -> Walk:
    """Returns a world's walks in a model's vocabulary."""
    return walks.replace(
        first=translate_grids(np.asarray(walks.first), world.symbols, vocabulary),
        final=translate_grids(np.asarray(walks.final), world.symbols, vocabulary),
        actions=np.array(to_actions(world.actions, vocabulary.actions), np.int32)[walks.actions],
    )


def to_record(walk: Walk, vocabulary: Vocabulary) -> Record:
    words = tuple(vocabulary.actions[action] for action in walk.actions[: walk.length])
    first = to_rows(np.asarray(walk.first), vocabulary.symbols)
    final = to_rows(np.asarray(walk.final), vocabulary.symbols)
    return Record(first, words, final)


def digest_of(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()
