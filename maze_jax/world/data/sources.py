"""Where a world task's batches and held-out sets come from: the stream, a fixed generated set, or files."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import jax
import numpy as np
from etils import epath

from maze_jax.config.families import Family
from maze_jax.config.world import WorldConfig
from maze_jax.data.epochs import batch_plan
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.training.objective import BatchInputs
from maze_jax.trees import take
from maze_jax.world.answers import format_for
from maze_jax.world.data.buckets import bucket_walks
from maze_jax.world.data.dataset import WalkDataset, check_set_fits
from maze_jax.world.data.stream import Stream, WalkBatch
from maze_jax.world.data.walks import Shape, crop, layout_splits

if TYPE_CHECKING:
    import grain

_RELEASED_FOLDERS = ("per_step", "seq", "txt")


class DatasetSource:
    """A fixed set, by epochs. If it fits on the device it stays there, and the host sends only indices."""

    def __init__(self, config: WorldConfig, dataset: WalkDataset) -> None:
        self._walks = dataset.walks
        self._buckets = bucket_walks(dataset.walks, config.data.length_groups, dataset.answers)
        self.shapes = [bucket.shape for bucket in self._buckets]
        self.shares = np.array([len(bucket.members) for bucket in self._buckets]) / len(dataset)
        self._resident = sum(x.nbytes for x in jax.tree.leaves(dataset.walks)) <= config.data.device_megabytes << 20
        self._config = config

    def constants(self) -> object:
        return self._walks if self._resident else ()

    def dataset(self, rows: range) -> "grain.MapDataset":
        members = [bucket.members for bucket in self._buckets]
        plan = batch_plan(members, self._config.batch_size, self._config.seed, rows)
        if self._resident:
            return plan
        return plan.map(lambda batch: batch | {"walks": take(self._walks, batch["index"])})

    def draw(self, inputs: BatchInputs) -> WalkBatch:
        walks = take(inputs.constants, inputs.host_batch["index"]) if self._resident else inputs.host_batch["walks"]
        return WalkBatch(walks, inputs.host_batch["bucket"])


def generated_dataset(stream: Stream, count: int, seed: int, split: Split) -> WalkDataset:
    names = np.array([family.name for family in stream.sets], object)[np.arange(count) % len(stream.sets)]
    return WalkDataset(
        stream.first(count, seed, split),
        lambda row: f"generated {names[row]} record {row + 1}",
        names,
        format_for(stream.task),
    )


def generated_datasets(families: Sequence[Family], task: str, count: int, seed: int, split: Split) -> list[WalkDataset]:
    """A dataset for each family, from one compiled generator."""
    check_set_fits("the count over all families", count * len(families), families)
    mixed = Stream(tuple(families), task).first(count * len(families), seed, split)

    def own(index: int, family: Family) -> WalkDataset:
        walks = crop(
            take(mixed, slice(index, None, len(families))), Shape(family.rows, family.columns, family.horizon or 1)
        )
        return WalkDataset(
            walks,
            lambda row: f"generated {family.name} record {row + 1}",
            np.full(count, family.name),
            format_for(task),
        )

    return [own(index, family) for index, family in enumerate(families)]


def hold_out(dataset: WalkDataset) -> tuple[WalkDataset, WalkDataset]:
    """Parts training records into those to train on and those whose layout is of the validation split, a tenth."""
    if not dataset.has_maps:
        raise InputError("config.data.holdout parts records by their layout, which a trace without a map does not show")
    is_held = layout_splits(dataset.walks) == Split.VALID
    if is_held.all() or not is_held.any():
        raise InputError(f"config.data.holdout: the {len(dataset):,} training records have too few layouts to part")
    return dataset.subset(np.flatnonzero(~is_held)), dataset.subset(np.flatnonzero(is_held))


def files_for(config: WorldConfig, split: Literal["train", "valid", "test"]) -> list[str]:
    """The files of a split. With none, it is generated."""
    data = config.data
    if named := getattr(data, f"{split}_files"):
        return list(named)
    if not data.root or split == "test" or (split == "valid" and data.holdout):
        return []
    root = epath.Path(data.root).expanduser()
    if not any((root / name).is_dir() for name in _RELEASED_FOLDERS):
        raise InputError(f"config.data.root: {root} has none of the folders {', '.join(_RELEASED_FOLDERS)}")
    if not any((root / shard).exists() for shard in data.train_shards):
        return []
    return [str(root / shard) for shard in getattr(data, f"{split}_shards")]
