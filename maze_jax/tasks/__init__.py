"""Each task ties data, a model and a score together."""

import importlib
from typing import Any, NamedTuple

from maze_jax.config.schema import Config
from maze_jax.errors import InputError
from maze_jax.training.checkpoints import Checkpoints
from maze_jax.training.loop import first_weights, load_frozen
from maze_jax.training.run_folder import RunFolder
from maze_jax.training.task import Task, Weights

TASKS = {
    "per_step": "maze_jax.tasks.world:WorldTask",
    "seq": "maze_jax.tasks.world:WorldTask",
    "text": "maze_jax.tasks.world:WorldTask",
    "alphamaze_sft": "maze_jax.tasks.alphamaze.sft:SftTask",
    "alphamaze_grpo": "maze_jax.tasks.alphamaze.grpo:GrpoTask",
}


class StoredRun(NamedTuple):
    """A stored run, ready to score or predict. `step` is where its weights are from."""

    task: Task
    weights: Weights
    step: int
    facts: dict[str, Any]


def make_task(config: Config) -> Task:
    module, _, name = TASKS[config.task].partition(":")
    return getattr(importlib.import_module(module), name)(config)


def load_run(workdir: str, checkpoint: str | None = None) -> StoredRun:
    """Loads the `best`, the `last` or the `first` weights: by default those that the config selects."""
    if checkpoint not in (None, "best", "last", "first"):
        raise InputError(f"the checkpoint is {checkpoint!r}, but must be best, last or first")
    folder = RunFolder(workdir)
    config = folder.config()
    task = make_task(config)
    task.stored_assets, facts = folder.assets(), folder.description().get("facts", {})
    if checkpoint == "first":
        frozen = load_frozen(folder)
        return StoredRun(task, (task.stored_start(frozen) if frozen else None) or first_weights(task), 0, facts)
    saved = Checkpoints(folder.path).newest(["best", "last"])
    if saved is None:
        raise InputError(f"{folder.path} has no checkpoint yet")
    best = (checkpoint or config.select) == "best" and "best" in saved.groups
    weights = Weights(saved.groups["best" if best else "last"], load_frozen(folder, saved))
    step = saved.progress["best_step"] if best else saved.step
    return StoredRun(task, weights, step, facts)
