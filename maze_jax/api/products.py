"""Which product a record belongs to. Each is imported only when it is met."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from maze_jax.config.alphamaze import AlphaMazeConfig
from maze_jax.config.final_map import FinalMapConfig
from maze_jax.config.lm_memory import LmMemoryConfig
from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError
from maze_jax.io.reader import Fields
from maze_jax.nn.spec import Parameters
from maze_jax.scoring.checker import RecordKind
from maze_jax.training.stored import StoredRun
from maze_jax.training.task import Task

if TYPE_CHECKING:
    from maze_jax.alphamaze.task import AlphaMazeTask
    from maze_jax.final_map.task import FinalMapTask
    from maze_jax.lm_memory.task import LmMemoryTask
    from maze_jax.world.task import WorldTask


def is_puzzle(fields: Fields) -> bool:
    if "input" in fields or "trace" in fields:
        return "Prompt" in fields
    return "Prompt" in fields or bool(fields.get("conversations") or fields.get("messages"))


def kind_of(fields: Fields) -> RecordKind:
    refuse_final_map(fields)
    return _kind(is_puzzle(fields))


def refuse_final_map(fields: Fields) -> None:
    """Refuses the record of a grid world. It does not name its world, since reading it would then run code."""
    target = fields.get("target")
    if isinstance(target, str) and "<MAP>" in target:
        raise InputError("the target is a final map: name the record's world, such as --family=sokoban")


def kinds_for(family: str | None) -> Callable[[Fields], RecordKind]:
    """Returns what tells a record's kind: the record itself, or else the grid world that `family` names."""
    if family is None:
        return kind_of
    from maze_jax.grid_worlds.checking import record_kind
    from maze_jax.grid_worlds.loading import load_world

    kind = record_kind(load_world(family))
    return lambda fields: kind


def world_task(task: Task, verb: str) -> "WorldTask":
    if not isinstance(task.config, WorldConfig):
        raise task.refusal(verb)
    return cast("WorldTask", task)


def world_model(run: StoredRun, verb: str) -> tuple["WorldTask", Parameters]:
    """Returns a run's world model, which may be the memory of a language model."""
    bridged = lm_memory_task(run.task)
    if bridged:
        return bridged.memory(run.weights, verb)
    return world_task(run.task, verb), run.weights.trainable


def lm_memory_task(task: Task) -> "LmMemoryTask | None":
    return cast("LmMemoryTask", task) if isinstance(task.config, LmMemoryConfig) else None


def final_map_task(task: Task) -> "FinalMapTask | None":
    return cast("FinalMapTask", task) if isinstance(task.config, FinalMapConfig) else None


def alphamaze_task(task: Task, verb: str) -> "AlphaMazeTask":
    if not isinstance(task.config, AlphaMazeConfig):
        raise task.refusal(verb)
    return cast("AlphaMazeTask", task)


@functools.cache
def _kind(of_puzzles: bool) -> RecordKind:
    if of_puzzles:
        from maze_jax.alphamaze.checking import PUZZLE_RECORDS

        return PUZZLE_RECORDS
    from maze_jax.world.checking import WALK_RECORDS

    return WALK_RECORDS
