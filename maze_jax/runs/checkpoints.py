"""Orbax checkpoints. Each holds the last state and the best model so far, so the two can never disagree."""

import contextlib
import enum
import functools
import math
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
from maze_jax.devices import cluster
from maze_jax.errors import InputError, RunError
from maze_jax.io.storage import is_remote

T = TypeVar("T")
Arrays = dict[str, Tree]
_KEPT = 2  # The older one is there to fall back on.
_COMMIT_FILE = "commit_success.txt"  # Orbax writes it last.
_TEMPORARY_SUFFIX = "orbax-checkpoint-tmp"  # Orbax gives it to a folder that it will rename.
# Orbax and TensorStore raise these for bytes that are wrong or missing.
_CONTENT_ERRORS = (ValueError, LookupError, TypeError, AssertionError, FileNotFoundError, EOFError)


class Checkpoint(NamedTuple):
    """Named groups of named NumPy arrays, and JSON values."""

    step: int
    groups: dict[str, Arrays]
    progress: Json


class _Status(enum.IntEnum):
    WHOLE = 0
    DAMAGED = 1
    UNREADABLE = 2


class Checkpoints:
    """One folder of checkpoints. Every process must make the same calls, unless a method says otherwise.

    The state is the same on every host. So process 0 alone writes it, each process reads it for itself, and any set
    of devices can resume.

    Args:
        keeping: steps that stay when newer ones are saved.
    """

    def __init__(self, folder: epath.Path, name: str = "checkpoints", *, keeping: Sequence[int] = ()) -> None:
        self._entry = folder / name
        self._path = self._entry if is_remote(folder) else self._entry.resolve()
        self._keeping = keeping

    def save(self, checkpoint: Checkpoint) -> None:
        """Writes a checkpoint and removes older ones. A step that is stored already is left as it is."""
        cluster.on_leader(lambda: self._write(checkpoint))

    def replace(self, checkpoint: Checkpoint | None) -> None:
        """Makes this the only checkpoint."""
        cluster.on_leader(self._remove_all)
        if checkpoint:
            self.save(checkpoint)

    def newest(
        self, groups: Sequence[str] | None = None, *, up_to: float = math.inf, resuming: bool = False
    ) -> Checkpoint | None:
        """Returns the newest whole checkpoint, with the given groups or all. `resuming` sets damaged ones aside."""
        steps = [step for step in cluster.on_leader(self.steps) if step <= up_to]
        for index, step in enumerate(steps):
            status, checkpoint, cause = self._try_restore(step, groups)
            statuses = set(cluster.gather(status).ravel())
            # What another host has read whole is not damaged.
            if _Status.UNREADABLE in statuses or len(statuses) > 1:
                raise RunError(
                    f"cannot read {self._path / str(step)} ({cause or 'on another host'}). It is left as it is: "
                    "try again or, if the fault lasts, move it away to go on from the one before"
                )
            if checkpoint is not None:
                if resuming and index:
                    cluster.on_leader(functools.partial(self._set_aside, steps[:index]))
                return checkpoint
            logging.warning("The checkpoint of step %d is damaged (%s); trying the one before.", step, cause)
        if steps:
            raise InputError(f"every checkpoint in {self._path} is damaged; move it away to start again")
        return None

    def progress(self) -> Checkpoint | None:
        """Returns the newest checkpoint whose record can be read, without its arrays. Any one process may ask."""
        for step in self.steps():
            _, checkpoint, _ = self._try_restore(step, ())
            if checkpoint:
                return checkpoint
        return None

    def steps(self) -> list[int]:
        """Returns the steps that were saved to the end, newest first. Any one process may ask."""
        if not self._path.exists():
            return []
        folders = [entry for entry in self._path.iterdir() if entry.name.isdecimal()]
        return sorted((int(folder.name) for folder in folders if (folder / _COMMIT_FILE).exists()), reverse=True)

    def close(self) -> None:
        if "_manager" in vars(self):
            self._manager.close()

    @functools.cached_property
    def _manager(self) -> ocp.CheckpointManager:
        # It waits for no other process, so that a fault on one host cannot leave the rest at a barrier.
        alone = ocp.options.MultiprocessingOptions(
            primary_host=jax.process_index(), active_processes={jax.process_index()}
        )
        handlers = ocp.handlers.DefaultCheckpointHandlerRegistry()
        arrays = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
        record = ocp.JsonCheckpointHandler(multiprocessing_options=alone)
        handlers.add(None, ocp.args.StandardSave, arrays)
        handlers.add(None, ocp.args.StandardRestore, arrays)
        handlers.add("record", ocp.args.JsonSave, record)
        handlers.add("record", ocp.args.JsonRestore, record)
        kept = [policies.LatestN(_KEPT), policies.CustomSteps(list(self._keeping))]
        options = ocp.CheckpointManagerOptions(
            preservation_policy=policies.AnyPreservationPolicy(kept),
            create=False,
            # A commit file works everywhere, whereas a bucket cannot rename a folder, even one that is mounted.
            atomicity_options=ocp.options.AtomicityOptions(ocp.options.AtomicityMode.COMMIT_FILE),
            enable_async_checkpointing=False,
            multiprocessing_options=alone,
        )
        return ocp.CheckpointManager(self._path, options=options, handler_registry=handlers)

    def _write(self, checkpoint: Checkpoint) -> None:
        groups = jax.device_get(checkpoint.groups)
        checksums = {name: _checksum(arrays) for name, arrays in groups.items()}
        record = ocp.args.JsonSave({"progress": checkpoint.progress, "checksums": checksums})
        items = {name: ocp.args.StandardSave(arrays) for name, arrays in groups.items()}
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            self._remove_unfinished(checkpoint)
            self._manager.save(checkpoint.step, args=ocp.args.Composite(record=record, **items))
        except (OSError, ValueError) as error:  # TensorStore raises ValueError for a fault of the disk.
            raise RunError(
                f"cannot save step {checkpoint.step} in {self._path}: {_cause(error)}. Earlier checkpoints are intact"
            ) from None

    def _remove_unfinished(self, checkpoint: Checkpoint) -> None:
        """Removes what killed saves have left, before this checkpoint is written.

        Orbax's own clean-up takes every folder without a commit file, but ours may be a link to a disk with others.
        """
        item_names = {"_CHECKPOINT_METADATA", "record", *checkpoint.groups}
        for folder in list(self._path.iterdir()):
            step, _, suffix = folder.name.partition(".")
            is_temporary = suffix.startswith(_TEMPORARY_SUFFIX)
            if not step.isdecimal() or (suffix and not is_temporary) or not folder.is_dir():
                continue
            names = {entry.name.partition(".")[0] for entry in folder.iterdir()}
            if not is_temporary and (folder / _COMMIT_FILE).exists():
                continue
            if not names or names & item_names:
                folder.rmtree()
            elif folder.name == str(checkpoint.step):  # Orbax would remove it.
                raise RunError(f"{folder} is not a checkpoint, but stands in the place of one; move it away and resume")

    def _try_restore(self, step: int, groups: Sequence[str] | None) -> tuple[_Status, Checkpoint | None, str]:
        """Tries to restore one step. Returns the status, the checkpoint or None, and an error message."""
        with contextlib.suppress(OSError, RuntimeError, *_CONTENT_ERRORS):
            return _Status.WHOLE, self._restore(step, groups), ""
        # TensorStore raises the same type for bad storage and for bad bytes, and only bad bytes may be set aside.
        # A local copy tells them apart: bad storage fails while it is made, and bad bytes fail in it too.
        with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Checkpoints(epath.Path(scratch))) as copy:
            try:
                _copy_tree(self._path / str(step), copy._path / str(step))
            except OSError as error:
                return _Status.UNREADABLE, None, _cause(error)
            try:
                return _Status.WHOLE, copy._restore(step, groups), ""
            except _CONTENT_ERRORS as error:
                return _Status.DAMAGED, None, _cause(error)
            except (OSError, RuntimeError) as error:
                return _Status.UNREADABLE, None, _cause(error)

    def _restore(self, step: int, wanted: Sequence[str] | None) -> Checkpoint:
        record = self._manager.restore(step, args=ocp.args.Composite(record=ocp.args.JsonRestore()))["record"]
        # A name becomes a path, and somebody else may have written it.
        names = [name for name in record["checksums"] if name.isidentifier() and (wanted is None or name in wanted)]
        if not names:
            return Checkpoint(step, {}, record["progress"])
        items = dict.fromkeys(names, ocp.args.StandardRestore())
        restored = self._manager.restore(step, args=ocp.args.Composite(**items))
        groups = {name: dict(restored[name]) for name in names}
        if any(_checksum(groups[name]) != record["checksums"][name] for name in names):
            raise ValueError("its checksum is wrong")
        return Checkpoint(step, groups, record["progress"])

    def _remove_all(self) -> None:
        if not is_remote(self._entry) and Path(self._entry).is_symlink():
            raise InputError(f"{self._entry} is a link, and what it leads to would be replaced; remove the link")
        if self._path.exists():
            self._path.rmtree()

    def _set_aside(self, steps: Sequence[int]) -> None:
        """Frees these steps' numbers for the resumed run. They are copied, since a bucket cannot move a folder."""
        for step in steps:
            _copy_tree(self._path / str(step), self._path.with_name(f"damaged-{step}-{time.time_ns()}"))
            (self._path / str(step)).rmtree()
        self._manager.reload()


def flatten(tree: object) -> Arrays:
    """Returns any pytree as named arrays, so that a checkpoint does not depend on a library's classes."""
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in jax.tree.leaves_with_path(tree)}


def unflatten(like: T, arrays: Arrays) -> T:
    if set(flatten(like)) != set(arrays):
        raise InputError("the stored optimiser state does not fit this Optax; resume with the versions in run.json")
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in flatten(like)])


def _copy_tree(source: epath.Path, target: epath.Path) -> None:
    target.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.is_dir():
            _copy_tree(entry, target / entry.name)
        else:
            entry.copy(target / entry.name)


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(name.encode() + np.asarray(arrays[name]).tobytes(), checksum)
    return checksum


def _cause(error: BaseException) -> str:
    """Returns the first line of an error. TensorStore puts its notes on source code in brackets at the end."""
    line = str(error).partition("\n")[0].partition(" [source locations")[0]
    return f"{type(error).__name__}: {line}"
