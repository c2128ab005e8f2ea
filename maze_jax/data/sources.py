"""Where a world task's batches and held-out sets come from: the stream, a fixed generated set, or files."""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath

from maze_jax.config.families import Family
from maze_jax.config.world import WorldConfig
from maze_jax.data.epochs import batch_plan
from maze_jax.data.files import Table, check_set_fits
from maze_jax.data.groups import group_shapes, group_walks
from maze_jax.data.stream import Stream
from maze_jax.data.walks import Shape, Walk, crop, layout_splits, take
from maze_jax.env.splits import Split
from maze_jax.errors import InputError

_RELEASED_FOLDERS = ("per_step", "seq", "txt")


class StreamSource:
    """Fresh walks at every step. A step's walks all come from one group of the families."""

    def __init__(self, config: WorldConfig) -> None:
        self._stream = Stream(tuple(config.sets("families")), config.task, config.data.policy)
        shapes = np.array([(family.rows, family.columns, family.horizon, 0) for family in self._stream.sets])
        groups = group_shapes(shapes, config.data.length_groups)
        self.shapes = [group.shape for group in groups]
        self._members = np.array([np.isin(np.arange(len(shapes)), group.members) for group in groups], np.float32)
        self.shares = self._members.sum(1) / len(shapes)

    def constants(self) -> Any:
        return ()

    def feed(self, steps: range, rows: range) -> Any:
        return ()

    def draw(self, step_key: jax.Array, row_keys: jax.Array, fed: Any, constants: Any) -> tuple[Walk, jax.Array]:
        """The walks, and the index into `shapes` for each."""
        group = jax.random.choice(step_key, len(self.shapes), p=self._members.sum(1))

        def walk(key: jax.Array) -> Walk:
            set_key, walk_key = jax.random.split(key)
            chosen = jax.random.choice(set_key, len(self._stream.sets), p=jnp.asarray(self._members)[group])
            return self._stream.walk(walk_key, chosen, Split.TRAIN)

        return jax.vmap(walk)(row_keys), jnp.full(len(row_keys), group)


class TableSource:
    """A fixed set, by epochs. If it fits on the device it stays there, and the host sends only indices."""

    def __init__(self, config: WorldConfig, table: Table) -> None:
        self._config, self._walks = config, table.walks
        self._groups = group_walks(table.walks, config.data.length_groups, is_trace=config.is_text)
        self.shapes = [group.shape for group in self._groups]
        self.shares = np.array([len(group.members) for group in self._groups]) / len(table)
        self._resident = sum(x.nbytes for x in jax.tree.leaves(table.walks)) <= config.data.device_megabytes << 20
        self._plans: dict[range, Any] = {}

    def constants(self) -> Any:
        return self._walks if self._resident else ()

    def feed(self, steps: range, rows: range) -> Any:
        if rows not in self._plans:
            members = [group.members for group in self._groups]
            self._plans[rows] = batch_plan(members, self._config.batch_size, self._config.seed, rows)
        planned = self._plans[rows][steps.start : steps.stop].batch(len(steps))[0]
        return planned if self._resident else planned | {"walks": take(self._walks, planned["index"])}

    def draw(self, step_key: jax.Array, row_keys: jax.Array, fed: Any, constants: Any) -> tuple[Walk, jax.Array]:
        return take(constants, fed["index"]) if self._resident else fed["walks"], fed["group"]


def generated_table(stream: Stream, count: int, seed: int, split: Split) -> Table:
    names = np.array([family.name for family in stream.sets], object)[np.arange(count) % len(stream.sets)]
    return Table(stream.first(count, seed, split), lambda row: f"generated {names[row]} record {row + 1}", names)


def generated_tables(families: Sequence[Family], task: str, count: int, seed: int, split: Split) -> list[Table]:
    """A table for each family, from one compiled generator."""
    check_set_fits("the count over all families", count * len(families), families)
    mixed = Stream(tuple(families), task).first(count * len(families), seed, split)

    def own(index: int, family: Family) -> Table:
        walks = crop(
            take(mixed, slice(index, None, len(families))), Shape(family.rows, family.columns, family.horizon or 1)
        )
        return Table(walks, lambda row: f"generated {family.name} record {row + 1}", np.full(count, family.name))

    return [own(index, family) for index, family in enumerate(families)]


def hold_out(table: Table) -> tuple[Table, Table]:
    """Parts training records into those to train on and those whose layout is of the validation split, a tenth."""
    is_held = layout_splits(table.walks) == Split.VALID
    if is_held.all() or not is_held.any():
        raise InputError(f"config.data.holdout: the {len(table):,} training records have too few layouts to part")
    return table.subset(np.flatnonzero(~is_held)), table.subset(np.flatnonzero(is_held))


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
