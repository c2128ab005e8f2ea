"""Opening a stored run."""

from typing import NamedTuple

from absl import logging
from etils import epath

from maze_jax.errors import InputError
from maze_jax.runs.checkpoints import Checkpoints
from maze_jax.runs.model_file import ExportedState, find_run
from maze_jax.runs.state import RunState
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
    """Reads a run's folder or file, and opens it as `open_state` does."""
    return open_state(find_run(workdir).read(), checkpoint, trust_code=trust_code)


def open_state(state: RunState, checkpoint: str | None = None, *, trust_code: bool = False) -> StoredRun:
    """Loads the `best`, the `last` or the `first` weights: by default those that the config selects."""
    if checkpoint not in (None, "best", "last", "first"):
        raise InputError(f"the checkpoint is {checkpoint!r}, but must be best, last or first")
    state.check_code(trust_code=trust_code)
    state.inputs.check()
    task = make_task(state.config, state.assets, state.provenance)
    if isinstance(state, ExportedState):
        return _exported(task, state, checkpoint)
    return with_weights(task, state, checkpoint)


def with_weights(task: Task, state: RunState, checkpoint: str | None = None) -> StoredRun:
    if checkpoint != "first":
        return StoredRun(task, *_trained(task, state, checkpoint))
    if task.code_probe and state.saved_steps:
        _trained(task, state, "last")  # Only a checkpoint can tell whether the code has changed.
    weights = _first(task, state.path)
    check_shapes(task, weights, state.path)
    return StoredRun(task, weights, 0)


def _exported(task: Task, state: ExportedState, checkpoint: str | None) -> StoredRun:
    description, groups, _ = state.contents
    if not task.EXPORTS_ONE_FILE:
        raise InputError(f"{state.path} is not a model that maze-jax exported: it is of the {task.config.task} task")
    if checkpoint is not None:
        raise InputError(f"{state.path} holds only the weights of step {description.step:,}: leave out --checkpoint")
    weights = Weights(dict(groups.get("weights", {})), dict(groups.get("frozen", {})))
    check_shapes(task, weights, state.path)
    fingerprint.check_fingerprint(task, weights, groups.get(fingerprint.GROUP), state.path)
    return StoredRun(task, weights, description.step)


def _trained(task: Task, state: RunState, checkpoint: str | None) -> tuple[Weights, int]:
    """Returns the best or the last weights, and their step."""
    saved = Checkpoints(state.path).newest(["best", "last", fingerprint.GROUP], up_to=task.config.steps)
    if saved is None:
        raise InputError(f"{state.path} has no checkpoint" + (": it was removed" if state.result else " yet"))
    last = Weights(saved.groups["last"], load_frozen(state.path, saved))
    check_shapes(task, last, state.path)
    fingerprint.check_fingerprint(task, last, saved.groups.get(fingerprint.GROUP), state.path)

    if (checkpoint or task.config.select) == "best" and "best" in saved.groups:
        return Weights(saved.groups["best"], last.frozen), saved.progress["best_step"]
    if checkpoint == "best":
        logging.warning("The run has not been scored on validation, so its last weights stand for its best.")
    return last, saved.step


def _first(task: Task, folder: epath.Path) -> Weights:
    frozen = load_frozen(folder)
    kept = Checkpoints(folder, name="first").newest()
    if kept:
        return Weights(kept.groups["first"], frozen)
    if task.borrows_start:
        raise InputError(f"{folder} did not keep its first weights, and their source may have changed since")
    start = task.stored_start(frozen) if frozen else None
    return start or first_weights(task)
