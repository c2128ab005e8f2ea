"""Orbax checkpoints. Each holds the last state and the best model so far, so the two can never disagree."""

import functools
import math
import re
import tempfile
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from absl import logging
from etils import epath
from orbax.checkpoint import checkpoint_managers as policies

from maze_jax.aliases import Json, Tree
from maze_jax.errors import InputError, Interrupted, RunError
from maze_jax.io.storage import is_remote
from maze_jax.devices import cluster

T = TypeVar("T")
Arrays = dict[str, Tree]
_KEPT = 2  # One to fall back on.
_IN_PLACE = ".written-in-place"
_READ_ATTEMPTS = 2  # Shared storage fails in passing.
# What bytes that were read, but are wrong or missing, raise deep in Orbax or TensorStore.
_OF_CONTENT = (ValueError, LookupError, TypeError, AssertionError, FileNotFoundError, EOFError)
_OF_STORAGE = re.compile(
    "UNAVAILABLE|DEADLINE_EXCEEDED|PERMISSION_DENIED|UNAUTHENTICATED|RESOURCE_EXHAUSTED|ABORTED|os_error_code='(?!2')"
)
_WHOLE, _DAMAGED, _UNREADABLE = range(3)


class Checkpoint(NamedTuple):
    """Named groups of named NumPy arrays, and JSON values."""

    step: int
    groups: dict[str, Arrays]
    progress: Json


class Checkpoints:
    """Every process must make the same calls. The state is the same on every host, so process 0 alone writes it,
    each process reads it for itself, and any set of devices can resume.
    """

    def __init__(self, folder: epath.Path, name: str = "checkpoints") -> None:
        self._entry = folder / name
        self._path = folder / name if is_remote(folder) else (folder / name).resolve()

    def save(self, checkpoint: Checkpoint, keeping: Sequence[int] = ()) -> None:
        """Older steps go, except for `keeping`. A step that is stored already is left as it is."""
        cluster.on_leader(lambda: self._write(checkpoint, keeping))

    def replace(self, checkpoint: Checkpoint | None) -> None:
        """Makes it the only checkpoint."""
        is_link = not is_remote(self._entry) and Path(self._entry).is_symlink()
        if cluster.on_leader(lambda: is_link):
            raise InputError(f"{self._entry} is a link, and what it leads to would be replaced; remove the link")
        cluster.on_leader(lambda: self._path.rmtree() if self._path.exists() else None)
        if checkpoint:
            self.save(checkpoint)

    def newest(
        self, groups: Sequence[str] | None = None, *, up_to: float = math.inf, resuming: bool = False
    ) -> Checkpoint | None:
        """The newest whole checkpoint, with the given groups or all. `resuming` sets damaged newer ones aside."""
        steps = [step for step in cluster.on_leader(self.steps) if step <= up_to]
        for damaged, step in enumerate(steps):
            state, checkpoint, cause = self._read(step, groups)
            states = cluster.gather(state)
            # What another host has read whole is not damaged.
            if states.max() == _UNREADABLE or states.min() != states.max():
                raise RunError(
                    f"cannot read {self._path / str(step)} ({cause or 'on another host'}). It is left as it is: "
                    "try again or, if the fault lasts, move it away to go on from the one before"
                )
            if checkpoint is None:
                logging.warning("The checkpoint of step %d is damaged (%s); trying the one before.", step, cause)
            else:
                if resuming:
                    cluster.on_leader(functools.partial(self._set_aside, steps[:damaged]))
                return checkpoint
        if steps:
            raise InputError(f"every checkpoint in {self._path} is damaged; move it away to start again")
        return None

    def progress(self) -> Checkpoint | None:
        """The newest checkpoint whose record can be read, without its arrays. Any one process may ask."""
        return next(filter(None, (self._read(step, ())[1] for step in self.steps())), None)

    def steps(self) -> list[int]:
        """Newest first. Any one process may ask."""
        if not self._path.exists():
            return []
        with self._manager(writes=False) as manager:
            return sorted(map(int, manager.all_steps()), reverse=True)

    def _write(self, checkpoint: Checkpoint, keeping: Sequence[int]) -> None:
        groups = {name: jax.device_get(arrays) for name, arrays in checkpoint.groups.items()}
        record = {"progress": checkpoint.progress, "checksums": {n: _checksum(a) for n, a in groups.items()}}
        items = {name: ocp.args.StandardSave(arrays) for name, arrays in groups.items()}
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            if not self._is_in_place() and not _can_move_folders(self._path):
                (self._path / _IN_PLACE).touch()
            with self._manager(writes=True, groups=list(groups), keeping=keeping) as manager:
                manager.save(checkpoint.step, args=ocp.args.Composite(record=ocp.args.JsonSave(record), **items))
        except (OSError, ValueError) as error:  # TensorStore raises ValueError for a fault of the disk.
            raise RunError(
                f"cannot save step {checkpoint.step} in {self._path}: {_cause(error)}. Earlier checkpoints are intact"
            ) from None

    def _read(self, step: int, wanted: Sequence[str] | None) -> tuple[int, Checkpoint | None, str]:
        """Its state, itself if it is whole, and else the cause."""
        failures = []
        for attempt in range(_READ_ATTEMPTS):
            time.sleep(attempt / 2)
            try:
                return _WHOLE, self._restore(step, wanted), ""
            except (MemoryError, Interrupted):
                raise
            except Exception as error:
                failures.append((_DAMAGED if _is_damage(error) else _UNREADABLE, _cause(error)))
        state, cause = max(failures)
        return state, None, cause

    def _restore(self, step: int, wanted: Sequence[str] | None) -> Checkpoint:
        with self._manager(writes=False) as manager:
            record = manager.restore(step, args=ocp.args.Composite(record=ocp.args.JsonRestore()))["record"]
        names = [name for name in record["checksums"] if name.isidentifier() and (wanted is None or name in wanted)]
        if not names:
            return Checkpoint(step, {}, record["progress"])
        with self._manager(writes=False, groups=names) as manager:
            restored = manager.restore(
                step, args=ocp.args.Composite(**dict.fromkeys(names, ocp.args.StandardRestore()))
            )
        groups = {name: dict(restored[name]) for name in names}
        if any(_checksum(groups[name]) != record["checksums"][name] for name in names):
            raise ValueError("its checksum is wrong")
        return Checkpoint(step, groups, record["progress"])

    def _set_aside(self, steps: Sequence[int]) -> None:
        """Frees their numbers for the resumed run. An object store cannot move a folder, so there it is copied."""
        for step in steps:
            source, target = self._path / str(step), self._path.with_name(f"damaged-{step}-{time.time_ns()}")
            if self._is_in_place():
                _copy_tree(source, target)
                source.rmtree()
            else:
                source.rename(target)

    def _is_in_place(self) -> bool:
        """Whether a checkpoint is written under its own name, and a last small file says that it is whole."""
        return is_remote(self._path) or (self._path / _IN_PLACE).exists()

    def _manager(
        self, *, writes: bool, groups: Sequence[str] = (), keeping: Sequence[int] = ()
    ) -> ocp.CheckpointManager:
        """A manager that waits for no other process, so that a fault on one host cannot leave the rest at a barrier."""
        me = jax.process_index()
        alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
        handlers = {name: ocp.StandardCheckpointHandler(multiprocessing_options=alone) for name in groups}
        modes = ocp.options.AtomicityMode
        kept = [policies.LatestN(_KEPT), policies.CustomSteps(list(keeping))]
        options = ocp.CheckpointManagerOptions(
            preservation_policy=policies.AnyPreservationPolicy(kept) if writes else None,
            cleanup_tmp_directories=writes,
            create=False,
            atomicity_options=ocp.options.AtomicityOptions(modes.COMMIT_FILE if self._is_in_place() else modes.AUTO),
            enable_async_checkpointing=False,
            multiprocessing_options=alone,
        )
        record = ocp.JsonCheckpointHandler(multiprocessing_options=alone)
        return ocp.CheckpointManager(self._path, options=options, item_handlers={"record": record, **handlers})


def flatten(tree: object) -> Arrays:
    """Any pytree as named arrays, so that what is stored does not depend on a library's classes."""
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in jax.tree.leaves_with_path(tree)}


def unflatten(like: T, arrays: Arrays) -> T:
    if set(flatten(like)) != set(arrays):
        raise InputError("the stored optimiser state does not fit this Optax; resume with the versions in run.json")
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in flatten(like)])


def _can_move_folders(parent: epath.Path) -> bool:
    """A bucket that gcsfuse has mounted refuses to, for a folder that holds a file."""
    with tempfile.TemporaryDirectory(prefix=".", dir=parent) as scratch:
        (folder := Path(scratch, "before")).mkdir()
        (folder / "file").touch()
        try:
            folder.rename(folder.with_name("after"))
        except OSError:
            return False
    return True


def _copy_tree(source: epath.Path, target: epath.Path) -> None:
    target.mkdir(parents=True)
    for entry in source.iterdir():
        (_copy_tree if entry.is_dir() else type(entry).copy)(entry, target / entry.name)


def _is_damage(error: BaseException) -> bool:
    """Orbax wraps a failure in others, so all of its causes count."""
    chain = [error]
    while (earlier := chain[-1].__cause__) and earlier not in chain:
        chain.append(earlier)
    of_storage = (
        _OF_STORAGE.search(str(each)) or (isinstance(each, OSError) and not isinstance(each, FileNotFoundError))
        for each in chain
    )
    return not any(of_storage) and isinstance(chain[-1], _OF_CONTENT)


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(name.encode() + np.asarray(arrays[name]).tobytes(), checksum)
    return checksum


def _cause(error: BaseException) -> str:
    known = re.search(r"No space left on device|Disk quota exceeded|File too large", str(error))
    return known[0] if known else f"{type(error).__name__}: {str(error).splitlines()[0][:160] if str(error) else ''}"
