"""Orbax checkpoints. Each holds the last state and the best model so far, so the two can never disagree."""

import functools
import re
import time
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp
from absl import logging
from etils import epath

from maze_jax.errors import InputError, RunError
from maze_jax.formats.storage import is_remote
from maze_jax.training import cluster

Arrays = dict[str, Any]
_KEPT = 2  # One to fall back on.
_READ_ATTEMPTS = 2  # Shared storage fails in passing.


class Checkpoint(NamedTuple):
    """Named groups of named NumPy arrays, and JSON values."""

    step: int
    groups: dict[str, Arrays]
    progress: dict[str, Any]


class Checkpoints:
    """Every process must make the same calls. The state is the same on every host, so process 0 alone writes it,
    each process reads it for itself, and any set of devices can resume.
    """

    def __init__(self, folder: epath.Path, name: str = "checkpoints") -> None:
        self._path = folder / name if is_remote(folder) else (folder / name).resolve()

    def save(self, checkpoint: Checkpoint) -> None:
        """A step that is stored already is left as it is."""
        cluster.on_leader(lambda: self._write(checkpoint))

    def replace(self, checkpoint: Checkpoint) -> None:
        """Makes it the only checkpoint."""
        cluster.on_leader(lambda: self._path.rmtree(missing_ok=True))
        self.save(checkpoint)

    def newest(self, groups: Sequence[str] | None = None, *, resuming: bool = False) -> Checkpoint | None:
        """The newest whole checkpoint, with the given groups or all. `resuming` sets damaged newer ones aside."""
        steps = cluster.on_leader(self._steps)
        for damaged, step in enumerate(steps):
            checkpoint = self._read(step, groups)
            if cluster.gather(checkpoint is not None).all():
                if resuming:
                    cluster.on_leader(functools.partial(self._set_aside, steps[:damaged]))
                return checkpoint
        if steps:
            raise InputError(f"every checkpoint in {self._path} is damaged; move it away to start again")
        return None

    def _steps(self) -> list[int]:
        if not self._path.exists():
            return []
        with self._manager(writes=False) as manager:
            return sorted(map(int, manager.all_steps()), reverse=True)

    def _write(self, checkpoint: Checkpoint) -> None:
        groups = {name: jax.device_get(arrays) for name, arrays in checkpoint.groups.items()}
        record = {"progress": checkpoint.progress, "checksums": {n: _checksum(a) for n, a in groups.items()}}
        items = {name: ocp.args.StandardSave(arrays) for name, arrays in groups.items()}
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            with self._manager(writes=True, groups=list(groups)) as manager:
                manager.save(checkpoint.step, args=ocp.args.Composite(record=ocp.args.JsonSave(record), **items))
        except (OSError, ValueError) as error:  # TensorStore raises ValueError for a fault of the disk.
            raise RunError(
                f"cannot save step {checkpoint.step} in {self._path}: {_cause(error)}. Earlier checkpoints are intact"
            ) from None

    def _read(self, step: int, wanted: Sequence[str] | None) -> Checkpoint | None:
        for _ in range(_READ_ATTEMPTS):
            try:
                return self._restore(step, wanted)
            except MemoryError:
                raise
            except Exception as error:  # Damage shows as almost any error, deep in Orbax or TensorStore.
                cause = _cause(error)
        logging.warning("The checkpoint of step %d is damaged (%s); trying the one before.", step, cause)
        return None

    def _restore(self, step: int, wanted: Sequence[str] | None) -> Checkpoint:
        with self._manager(writes=False) as manager:
            record = manager.restore(step, args=ocp.args.Composite(record=ocp.args.JsonRestore()))["record"]
        names = [name for name in record["checksums"] if wanted is None or name in wanted]
        with self._manager(writes=False, groups=names) as manager:
            restored = manager.restore(
                step, args=ocp.args.Composite(**dict.fromkeys(names, ocp.args.StandardRestore()))
            )
        groups = {name: dict(restored[name]) for name in names}
        if any(_checksum(groups[name]) != record["checksums"][name] for name in names):
            raise ValueError("its checksum is wrong")
        return Checkpoint(step, groups, record["progress"])

    def _set_aside(self, steps: Sequence[int]) -> None:
        """Frees their numbers for the resumed run. An object store cannot move a folder, so there they are deleted."""
        for step in steps:
            if is_remote(self._path):
                (self._path / str(step)).rmtree()
            else:
                (self._path / str(step)).rename(self._path.with_name(f"damaged-{step}-{time.time_ns()}"))

    def _manager(self, *, writes: bool, groups: Sequence[str] = ()) -> ocp.CheckpointManager:
        """A manager that waits for no other process, so that a fault on one host cannot leave the rest at a barrier."""
        me = jax.process_index()
        alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
        handlers = {name: ocp.StandardCheckpointHandler(multiprocessing_options=alone) for name in groups}
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT if writes else None,
            cleanup_tmp_directories=writes,
            create=False,
            enable_async_checkpointing=False,
            multiprocessing_options=alone,
        )
        record = ocp.JsonCheckpointHandler(multiprocessing_options=alone)
        return ocp.CheckpointManager(self._path, options=options, item_handlers={"record": record, **handlers})


def flatten(tree: Any) -> Arrays:
    """Any pytree as named arrays, so that what is stored does not depend on a library's classes."""
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in jax.tree.leaves_with_path(tree)}


def unflatten(like: Any, arrays: Arrays) -> Any:
    if set(flatten(like)) != set(arrays):
        raise InputError("the stored optimiser state does not fit this Optax; resume with the versions in run.json")
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in flatten(like)])


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(name.encode() + np.asarray(arrays[name]).tobytes(), checksum)
    return checksum


def _cause(error: BaseException) -> str:
    known = re.search(r"No space left on device|Disk quota exceeded|File too large", str(error))
    return known[0] if known else f"{type(error).__name__}: {str(error).splitlines()[0][:160] if str(error) else ''}"
