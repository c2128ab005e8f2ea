"""Orbax checkpoints. Each holds the last state and the best model so far, so the two can never disagree."""

import contextlib
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp
from absl import logging
from etils import epath

from maze_jax.errors import InputError, RunError
from maze_jax.training import cluster

Arrays = dict[str, Any]
_KEPT = 2  # One to fall back on.


class Checkpoint(NamedTuple):
    """Named groups of named NumPy arrays, and JSON values."""

    step: int
    groups: dict[str, Arrays]
    progress: dict[str, Any]


class Checkpoints:
    """Every process must make the same calls. Arrays go through the host, so any set of devices can resume."""

    def __init__(self, folder: epath.Path, *, read_only: bool = False, name: str = "checkpoints") -> None:
        self._path = (folder / name).resolve()
        self._read_only = read_only

    def save(self, checkpoint: Checkpoint) -> None:
        groups = {name: jax.device_get(arrays) for name, arrays in checkpoint.groups.items()}
        record = {"progress": checkpoint.progress, "checksums": {n: _checksum(a) for n, a in groups.items()}}
        items = {name: ocp.args.StandardSave(arrays) for name, arrays in groups.items()}
        try:
            with self._manager() as manager:
                manager.save(checkpoint.step, args=ocp.args.Composite(record=ocp.args.JsonSave(record), **items))
        except (OSError, ValueError) as error:  # TensorStore raises ValueError for a fault of the disk.
            raise RunError(
                f"cannot save step {checkpoint.step} in {self._path}: {_cause(error)}. Earlier checkpoints are intact"
            ) from None

    def newest(self, groups: Sequence[str] | None = None) -> Checkpoint | None:
        """The newest whole checkpoint, with the given groups or all. Unless read-only, deletes damaged newer ones."""
        if not cluster.on_leader(self._path.exists):
            return None
        with self._manager() as manager:
            steps = cluster.on_leader(lambda: sorted(map(int, manager.all_steps()), reverse=True))
            for damaged, step in enumerate(steps):
                checkpoint = self._try_restore(manager, step, groups)
                if cluster.gather(checkpoint is not None).all():
                    for newer in [] if self._read_only else steps[:damaged]:
                        manager.delete(newer)
                    return checkpoint
        if steps:
            raise InputError(f"every checkpoint in {self._path} is damaged; move it away to start again")
        return None

    def _try_restore(self, manager: ocp.CheckpointManager, step: int, names: Sequence[str] | None) -> Checkpoint | None:
        try:
            record = manager.restore(step, args=ocp.args.Composite(record=ocp.args.JsonRestore()))["record"]
            names = [name for name in record["checksums"] if names is None or name in names]
            items = {name: ocp.args.StandardRestore() for name in names}
            restored = manager.restore(step, args=ocp.args.Composite(**items))
            groups = {name: dict(restored[name]) for name in names}
            if any(_checksum(groups[name]) != record["checksums"][name] for name in names):
                raise ValueError("its checksum is wrong")
        except MemoryError:
            raise
        except Exception as error:  # Damage shows as almost any error, deep in Orbax or TensorStore.
            logging.warning("The checkpoint of step %d is damaged (%s); trying the one before.", step, _cause(error))
            return None
        return Checkpoint(step, groups, record["progress"])

    @contextlib.contextmanager
    def _manager(self) -> Iterator[ocp.CheckpointManager]:
        if self._read_only:
            options = ocp.CheckpointManagerOptions(read_only=True, create=False, save_interval_steps=0)
        else:
            options = ocp.CheckpointManagerOptions(
                max_to_keep=_KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
            )
        with ocp.CheckpointManager(self._path, options=options) as manager:
            yield manager


def flatten(tree: Any) -> Arrays:
    """Any pytree as named arrays, so that what is stored does not depend on a library's classes."""
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in jax.tree.leaves_with_path(tree)}


def unflatten(like: Any, arrays: Arrays) -> Any:
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in flatten(like)])


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(name.encode() + np.asarray(arrays[name]).tobytes(), checksum)
    return checksum


def _cause(error: BaseException) -> str:
    known = re.search(r"No space left on device|Disk quota exceeded|File too large", str(error))
    return known[0] if known else f"{type(error).__name__}: {str(error).splitlines()[0][:160] if str(error) else ''}"
