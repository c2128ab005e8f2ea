"""Warning that a run's held-out records are not held out."""

from collections.abc import Mapping

import numpy as np
from absl import logging

from maze_jax.data.files import Table
from maze_jax.data.walks import layout_splits
from maze_jax.env.splits import Split
from maze_jax.scoring.overlap import fingerprints, overlap

_NAMES = {"train": "training", "valid": "validation", "test": "test"}


def warn_of_overlap(tables: Mapping[str, Table]) -> None:
    """Compares each split with those before it. Without a table of its own, training is on the stream."""
    for earlier, later in (("train", "valid"), ("train", "test"), ("valid", "test")):
        if earlier in tables:
            counts = overlap(fingerprints(tables[earlier].walks), fingerprints(tables[later].walks))
            shared = counts["shared_layouts"]
            more = "; {shared_maps:,} share the map, and {shared_records:,} the whole input".format(**counts)
        else:
            shared, more = int(np.sum(layout_splits(tables[later].walks) == Split.TRAIN)), ""
        if shared:
            records = f"{shared:,} of {len(tables[later]):,} {_NAMES[later]} records"
            logging.warning("The splits overlap: %s have a layout of the %s split%s.", records, _NAMES[earlier], more)
