"""A stream of records in chunks of bounded memory."""

import contextlib
import gc
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from maze_jax.errors import InputError
from maze_jax.io.reader import Place

T = TypeVar("T")
K = TypeVar("K")
_MAX_RECORDS = 4096
_MAX_WORK = 1 << 21


def chunks(
    records: Iterable[tuple[Place, T]], verify: Callable[[list[Place], list[T]], object]
) -> Iterator[tuple[list[Place], list[T]]]:
    """Groups records by their `work`. Before a record is refused, `verify` may refuse an earlier one of its chunk."""
    remaining = iter(records)
    while True:
        places: list[Place] = []
        held: list[T] = []
        work = 0
        try:
            with collector_paused():
                for place, record in itertools.islice(remaining, _MAX_RECORDS):
                    places.append(place)
                    held.append(record)
                    work += record.work  # type: ignore[attr-defined]
                    if work > _MAX_WORK:
                        break
        except InputError:
            verify(places, held)
            raise
        if not held:
            return
        yield places, held


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses the garbage collector.

    Records have no cycles, but so many would have it search JAX's objects over and over.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def rows_by(keys: Sequence[K]) -> Mapping[K, Sequence[int]]:
    """Returns the indices at which each key occurs."""
    if len(set(keys)) == 1:
        return {keys[0]: range(len(keys))}
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return rows
