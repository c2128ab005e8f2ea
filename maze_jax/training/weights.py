"""A run's weights outside its checkpoints: those that it begins with, and those that it never changes."""

import jax
from etils import epath

from maze_jax.errors import InputError
from maze_jax.nn.spec import Parameters
from maze_jax.runs.checkpoints import Checkpoint, Checkpoints
from maze_jax.training.objective import Weights
from maze_jax.training.step import INIT_STREAM
from maze_jax.training.task import Task


def first_weights(task: Task) -> Weights:
    return task.init(jax.random.fold_in(jax.random.key(task.config.seed), INIT_STREAM))


def keep_start(task: Task, weights: Weights, folder: epath.Path) -> None:
    """Stores what cannot be made again, in place of what an attempt that saved nothing else has left."""
    groups = {"frozen": weights.frozen, "first": weights.trainable if task.borrows_start else {}}
    for name, arrays in groups.items():
        Checkpoints(folder, name=name).replace(Checkpoint(0, {name: arrays}, {}) if arrays else None)


def load_frozen(folder: epath.Path, beside: Checkpoint | None = None) -> Parameters:
    saved = Checkpoints(folder, name="frozen").newest()
    if not saved and beside and beside.progress.get("has_frozen"):
        raise InputError(f"{folder} is damaged: its frozen/ folder, which holds part of the model, is missing")
    return saved.groups["frozen"] if saved else {}


def check_shapes(task: Task, weights: Weights, folder: epath.Path) -> None:
    stored = {name: array.shape for name, array in (weights.frozen | weights.trainable).items()}
    wanted = {name: like.shape for name, like in task.shapes().items()}
    if not wanted:  # The task does not say.
        return
    for name in [*wanted, *weights.trainable]:
        if stored.get(name) != wanted.get(name):
            raise InputError(
                f"the config of {folder} does not fit its checkpoint, or the model's code has changed: "
                f"{name} is {stored.get(name, 'absent')} there, and {wanted.get(name, 'absent')} in the model"
            )
