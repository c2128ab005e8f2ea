"""Warning that a run's held-out records are not held out."""

from collections.abc import Mapping

import numpy as np
from absl import logging

from maze_jax.env.splits import Split
from maze_jax.scoring.overlap import overlap
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.walks import layout_splits, walk_fingerprints

_NAMES = {"train": "training", "valid": "validation", "test": "test"}


def warn_of_overlap(datasets: Mapping[str, WalkDataset]) -> None:
    """Compares each split with those before it. Without a dataset of its own, training is on the stream."""
    for earlier, later in (("train", "valid"), ("train", "test"), ("valid", "test")):
        if earlier in datasets:
            counts = overlap(walk_fingerprints(datasets[earlier].walks), walk_fingerprints(datasets[later].walks))
            shared = counts.shared_layouts
            more = f"; {counts.shared_maps:,} share the map, and {counts.shared_records:,} the whole input"
        else:
            shared, more = int(np.sum(layout_splits(datasets[later].walks) == Split.TRAIN)), ""
        if shared:
            records = f"{shared:,} of {len(datasets[later]):,} {_NAMES[later]} records"
            logging.warning("The splits overlap: %s have a layout of the %s split%s.", records, _NAMES[earlier], more)
