"""Generated records that depend on their number alone, so that any device of any host can make any of them."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import jax
import numpy as np

from maze_jax import platforms
from maze_jax.aliases import Tree
from maze_jax.env.splits import Split
from maze_jax.trees import join_rows

R = TypeVar("R")
_FEW_CHUNKS = 32


class NumberedStream(Generic[R]):
    """A subclass is a frozen dataclass, since it is a static argument of compiled functions."""

    @property
    def chunk(self) -> int:
        """The number of records to make in one call."""
        raise NotImplementedError

    def record(self, key: jax.Array, number: jax.Array, split: Split | jax.Array) -> R:
        raise NotImplementedError

    def for_writing(self, record: R) -> object:
        """Returns what the device hands to `json_lines`."""
        return record

    def json_lines(self, batch: Tree) -> bytes:
        raise NotImplementedError

    def numbered(self, seed: jax.Array | int, split: Split | jax.Array, number: jax.Array) -> R:
        """Returns the record with this number in the set that a seed and a split define."""
        return self.record(jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), split), number), number, split)

    def batches(self, seed: int, split: Split, *, few: bool = False) -> Iterator[R]:
        """Yields that set a chunk at a time, as NumPy arrays. For a `few` chunks, compiling is most of the time."""
        make = _program(platforms.choices().fast_compile if few else ())
        for begin in itertools.count(0, self.chunk):
            numbers = np.arange(begin, begin + self.chunk, dtype=np.int32)
            yield jax.device_get(make(self, np.uint32(seed), int(split), numbers))

    def first(self, count: int, seed: int, split: Split) -> R:
        chunks = -(-count // self.chunk)
        return join_rows(list(itertools.islice(self.batches(seed, split, few=chunks <= _FEW_CHUNKS), chunks)), count)


@functools.cache
def _program(options: tuple[tuple[str, object], ...]) -> Callable[..., Tree]:
    return jax.jit(_numbered, static_argnums=0, compiler_options=dict(options))


def _numbered(stream: NumberedStream[R], seed: jax.Array, split: jax.Array, numbers: jax.Array) -> R:
    return jax.vmap(stream.numbered, (None, None, 0))(seed, split, numbers)
