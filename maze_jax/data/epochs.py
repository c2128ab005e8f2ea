"""Training on a fixed set, through Grain: the order of its records, each host's share, and reading ahead.

Grain is imported late, since the commands on a stored run do not need it.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from maze_jax.aliases import Tree

if TYPE_CHECKING:
    import grain

_ENDLESS = 2**40


def all_steps() -> "grain.MapDataset":
    """Returns a dataset whose element N is N."""
    import grain

    return grain.MapDataset.range(_ENDLESS)


def batch_plan(buckets: Sequence[np.ndarray], batch_size: int, seed: int, rows: range) -> "grain.MapDataset":
    """Returns a dataset whose element N holds the `bucket` and the record `index` of this host's rows of step N.

    An element depends on the step alone, so the step is all that a run needs to resume, on any number of hosts.

    Args:
        buckets: the indices of the records of each bucket. A batch is from one bucket.
        rows: this host's share of a batch.
    """
    import grain

    def shard(bucket: int, index: np.ndarray) -> dict[str, np.ndarray]:
        return {"bucket": np.full(len(rows), bucket, np.int32), "index": index[rows.start : rows.stop]}

    datasets = []
    for bucket, members in enumerate(buckets):
        batches = grain.MapDataset.source(_ShuffledBatches(members, batch_size, (seed, bucket)))
        datasets.append(batches.map(functools.partial(shard, bucket)))
    return grain.MapDataset.mix(datasets, weights=[len(members) for members in buckets])


@contextlib.contextmanager
def read_ahead(dataset: "grain.MapDataset | None", step: int, buffer_size: int) -> Iterator[Iterator[Tree]]:
    """Gives the host's batches from a step on. A thread prepares them while the devices work."""
    if dataset is None:
        yield itertools.repeat(())
        return
    import grain

    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=buffer_size)
    with contextlib.closing(iter(dataset.to_iter_dataset(options))) as batches:
        batches.set_state({"next_index": step})
        yield batches


class _ShuffledBatches:
    """An index map from a batch's number to its records. A batch may span two epochs, so that none is short.

    Grain's own shuffle works a record at a time in Python, which takes longer than a step on a GPU.
    """

    def __init__(self, members: np.ndarray, batch_size: int, seed: tuple[int, int]) -> None:
        self._members = members
        self._batch_size = batch_size
        self._seed = seed
        self._order = functools.lru_cache(maxsize=2)(self._shuffle)

    def __len__(self) -> int:
        return _ENDLESS

    def __getitem__(self, number: int) -> np.ndarray:
        size = len(self._members)
        begin = number * self._batch_size
        end = begin + self._batch_size
        epochs = range(begin // size, (end - 1) // size + 1)
        parts = [self._order(epoch)[max(begin - epoch * size, 0) : end - epoch * size] for epoch in epochs]
        return np.concatenate(parts)

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([*self._seed, epoch]).permutation(self._members).astype(np.int32)
