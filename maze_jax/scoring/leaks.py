"""Warning that a run's held-out records are not held out."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import numpy as np
from absl import logging

from maze_jax.env.splits import Split
from maze_jax.scoring.overlap import Fingerprint, overlap

D = TypeVar("D")
_NAMES = {"train": "training", "valid": "validation", "test": "test"}


def warn_of_overlap(
    datasets: Mapping[str, D],
    fingerprints: Callable[[D], Iterable[Fingerprint]],
    layout_splits: Callable[[D], np.ndarray],
) -> None:
    """Compares each split with those before it. Without a dataset of its own, training is on the stream."""
    for earlier, later in (("train", "valid"), ("train", "test"), ("valid", "test")):
        if later not in datasets:
            continue
        if earlier in datasets:
            counts = overlap(fingerprints(datasets[earlier]), fingerprints(datasets[later]))
            shared = counts.shared_layouts
            total = counts.records
            more = f"; {counts.shared_maps:,} share the map, and {counts.shared_records:,} the whole input"
        else:
            splits = layout_splits(datasets[later])
            shared = int(np.sum(splits == Split.TRAIN))
            total = len(splits)
            more = ""
        if shared:
            records = f"{shared:,} of {total:,} {_NAMES[later]} records"
            logging.warning("The splits overlap: %s have a layout of the %s split%s.", records, _NAMES[earlier], more)
