"""Writing the walks of grid worlds as final-map records."""

import hashlib
import itertools
import os
from collections.abc import Iterator, Sequence

import numpy as np
from absl import logging
from tqdm import tqdm

from maze_jax.aliases import Json
from maze_jax.config.grid_worlds import BUILTIN_WORLDS, WorldName
from maze_jax.env.splits import Split
from maze_jax.grid_worlds.base import GridWorld
from maze_jax.grid_worlds.boards import read_boards
from maze_jax.grid_worlds.loading import load_world
from maze_jax.grid_worlds.records import Record, to_records
from maze_jax.grid_worlds.walks import walk_batches
from maze_jax.io.code import code_files
from maze_jax.io.storage import json_lines

DEFAULT_HORIZON = 16
# A shard's manifest holds it. Raise it whenever a built-in world's seed comes to give other records.
GENERATOR_VERSION = 1
_RECORDS_AT_ONCE = 256


def horizon_of(name: str, horizon: int | None) -> int:
    """Returns the horizon in a world's name, or else the given one, or else the default."""
    named = WorldName.parse(name).horizon
    if named and horizon not in (None, named):
        logging.warning("The horizon %d has no effect on %s.", horizon, name)
    return named or horizon or DEFAULT_HORIZON


class GridRecordMaker:
    """Makes the numbered records of some worlds, which take turns.

    Attributes:
        settings: all else that decides the records, for a manifest.
    """

    def __init__(
        self, names: Sequence[str], horizon: int | None, split: Split, seed: int, levels: str | os.PathLike[str] | None
    ) -> None:
        streams = []
        digest = hashlib.sha256()
        for index, name in enumerate(names):
            parsed = WorldName.parse(name)
            world = load_world(name)
            starts = None if levels is None else read_boards(levels, world)
            # With one seed, a world that is named twice would repeat its boards.
            own_seed = seed if index == 0 else int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
            options = {"split": split, "seed": own_seed, "min_events": parsed.min_events, "starts": starts}
            streams.append(_records(world, horizon_of(name, horizon), options))
            if starts is not None:
                digest.update(starts.tobytes())
            if parsed.source not in BUILTIN_WORLDS.values():
                digest.update(b"".join(file.read_bytes() for file in code_files(parsed.source)))
        self._records = map(next, itertools.cycle(streams))
        self._made = 0
        self.settings: dict[str, object] = {
            "horizon": horizon,
            "generator": GENERATOR_VERSION,
            "worlds": digest.hexdigest(),
        }

    def lines(self, numbers: range, bar: tqdm) -> Iterator[bytes]:
        """Yields those records as JSON Lines. Calls must come in the order of their numbers."""
        # A record's number counts only the walks with enough events, so those before it must be made too.
        wanted = itertools.islice(self._records, numbers.start - self._made, numbers.stop - self._made)
        self._made = numbers.stop
        for _ in numbers[::_RECORDS_AT_ONCE]:
            records = list(itertools.islice(wanted, _RECORDS_AT_ONCE))
            yield json_lines(record.to_fields() for record in records)
            bar.update(len(records))


def _records(world: GridWorld, horizon: int, options: Json) -> Iterator[Record]:
    for walks in walk_batches(world, horizon, **options):
        yield from to_records(walks, world)
