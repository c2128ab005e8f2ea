"""The order in which a fixed set is trained on, as a Grain dataset that any step can index."""

import functools
from collections.abc import Sequence

import grain
import numpy as np

_ENDLESS = 2**40


def batch_plan(buckets: Sequence[np.ndarray], batch_size: int, seed: int, rows: range) -> grain.MapDataset:
    """For each step, the `bucket` and the table `index` of this host's `rows` of the batch. `buckets` holds
    each bucket's indices.

    The plan depends on the step alone, so a run resumes on any number of hosts without iterator state.
    """
    datasets = [
        grain.MapDataset.source(_ShuffledBatches(members, batch_size, (seed, number))).map(
            lambda batch, number=number: {
                "bucket": np.full(len(rows), number, np.int32),
                "index": batch[rows.start : rows.stop],
            }
        )
        for number, members in enumerate(buckets)
    ]
    return grain.MapDataset.mix(datasets, list(map(len, buckets)))


class _ShuffledBatches:
    """Endless batches, shuffled anew for each epoch. A batch may span two epochs, so none is short.

    Grain's own shuffle works a record at a time in Python, which takes longer than a step on a GPU.
    """

    def __init__(self, members: np.ndarray, batch_size: int, seed: tuple[int, int]) -> None:
        self._size, self._batch_size = len(members), batch_size
        self._epoch = functools.lru_cache(maxsize=2)(
            lambda epoch: np.random.default_rng([*seed, epoch]).permutation(members).astype(np.int32)
        )

    def __len__(self) -> int:
        return _ENDLESS

    def __getitem__(self, number: int) -> np.ndarray:
        begin, end = number * self._batch_size, (number + 1) * self._batch_size
        epochs = range(begin // self._size, (end - 1) // self._size + 1)
        return np.concatenate(
            [self._epoch(epoch)[max(begin - epoch * self._size, 0) : end - epoch * self._size] for epoch in epochs]
        )
