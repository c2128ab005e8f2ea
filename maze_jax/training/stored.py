"""Opening a stored run."""

from typing import NamedTuple

from absl import logging

from maze_jax.errors import InputError
from maze_jax.runs.checkpoints import Checkpoints
from maze_jax.runs.folder import RunFolder
from maze_jax.training import fingerprint
from maze_jax.training.objective import Weights
from maze_jax.training.task import Task, make_task
from maze_jax.training.weights import check_shapes, first_weights, load_frozen


class StoredRun(NamedTuple):
    """A stored run, ready to score or predict. `step` is where its weights are from."""

    task: Task
    weights: Weights
    step: int


def open_run(workdir: str, checkpoint: str | None = None, *, trust_code: bool = False) -> StoredRun:
    """Loads the `best`, the `last` or the `first` weights: by default those that the config selects."""
    if checkpoint not in (None, "best", "last", "first"):
        raise InputError(f"the checkpoint is {checkpoint!r}, but must be best, last or first")
    folder = RunFolder(workdir)
    folder.check_code(trust_code=trust_code)
    folder.inputs().check()
    task = make_task(folder.config(), folder.assets(), folder.provenance())
    return with_weights(task, folder, checkpoint)


def with_weights(task: Task, folder: RunFolder, checkpoint: str | None = None) -> StoredRun:
    if checkpoint != "first":
        return StoredRun(task, *_trained(task, folder, checkpoint))
    if task.code_probe and folder.saved_steps():
        _trained(task, folder, "last")  # Only a checkpoint can tell whether the code has changed.
    weights = _first(task, folder)
    check_shapes(task, weights, folder)
    return StoredRun(task, weights, 0)


def _trained(task: Task, folder: RunFolder, checkpoint: str | None) -> tuple[Weights, int]:
    saved = Checkpoints(folder.path).newest(["best", "last", fingerprint.GROUP], up_to=task.config.steps)
    if saved is None:
        raise InputError(f"{folder.path} has no checkpoint" + (": it was removed" if folder.result() else " yet"))
    if checkpoint == "best" and "best" not in saved.groups:
        logging.warning("The run has not been scored on validation, so its last weights stand for its best.")
    best = (checkpoint or task.config.select) == "best" and "best" in saved.groups
    last = Weights(saved.groups["last"], load_frozen(folder, saved))
    check_shapes(task, last, folder)
    fingerprint.check_fingerprint(task, last, saved.groups.get(fingerprint.GROUP), folder)
    if best:
        return Weights(saved.groups["best"], last.frozen), saved.progress["best_step"]
    return last, saved.step


def _first(task: Task, folder: RunFolder) -> Weights:
    frozen = load_frozen(folder)
    if kept := Checkpoints(folder.path, name="first").newest():
        return Weights(kept.groups["first"], frozen)
    if task.borrows_start:
        raise InputError(f"{folder.path} did not keep its first weights, and their source may have changed since")
    return (task.stored_start(frozen) if frozen else None) or first_weights(task)
