"""Opening a run with the flags that the verbs share."""

import argparse
import dataclasses
from collections.abc import Sequence
from typing import Any

from maze_jax.commands.flags import refuse_flags
from maze_jax.commands.process import start_jax
from maze_jax.config.loading import freeze
from maze_jax.errors import InputError
from maze_jax.tasks import StoredRun, load_run, make_task
from maze_jax.tasks.alphamaze.base import AlphaMazeTask
from maze_jax.tasks.world import WorldTask
from maze_jax.training.run_folder import RunFolder

_TRACE_FLAGS = ("depth", "context", "free_running")
_WORLD_FLAGS = (*_TRACE_FLAGS, "horizon", "policy", "certify")
_ALPHAMAZE_FLAGS = ("temperature", "max_tokens", "any_level")


def open_run(arguments: argparse.Namespace) -> StoredRun:
    """Starts JAX to suit the run that the flags name, and loads it."""
    start_jax(arguments, RunFolder(arguments.workdir).config())
    return load_run(arguments.workdir, arguments.checkpoint, trust_code=arguments.trust_code)


def world_task(run: StoredRun, arguments: argparse.Namespace, **data: Any) -> WorldTask:
    """The run's task, with those keys of `config.data` replaced that the flags or `data` give."""
    _check(run, WorldTask, arguments, _ALPHAMAZE_FLAGS + _TRACE_FLAGS * (run.task.config.task != "text"))
    return _with_data(run, {flag: getattr(arguments, flag, None) for flag in ("depth", "context")} | data)


def generating_task(run: StoredRun, arguments: argparse.Namespace) -> WorldTask:
    """The run's task, with held-out sets as `--family`, `--horizon`, `--count` and `--seed` ask for them."""
    task = world_task(run, arguments, eval_families=arguments.family, eval_size=arguments.count, seed=arguments.seed)
    if not arguments.horizon:
        return task
    if task.config.task != "seq":
        raise InputError("--horizon is for the seq task; traces take --depth")
    families = list(dict.fromkeys(family.name for family in task.config.sets("eval_families")))
    return world_task(run._replace(task=task), arguments, eval_families=families, horizons=arguments.horizon)


def alphamaze_task(run: StoredRun, arguments: argparse.Namespace, **data: Any) -> AlphaMazeTask:
    _check(run, AlphaMazeTask, arguments, _WORLD_FLAGS)
    flags = {"temperature": "temperature", "max_eval_tokens": "max_tokens"}
    return _with_data(run, {key: getattr(arguments, flag, None) for key, flag in flags.items()} | data)


def _check(run: StoredRun, kind: type, arguments: argparse.Namespace, foreign_flags: Sequence[str]) -> None:
    if not isinstance(run.task, kind):
        raise InputError(f"{arguments.verb} does not take a run of the {run.task.config.task} task")
    refuse_flags(arguments, foreign_flags, f"a run of the {run.task.config.task} task")


def _with_data(run: StoredRun, data: dict[str, Any]) -> Any:
    values = dataclasses.asdict(run.task.config)
    values["data"] |= {key: value for key, value in data.items() if value is not None}
    config = freeze(values)
    if config == run.task.config:
        return run.task
    task = make_task(config)
    task.stored_assets, task.stored_facts = run.task.stored_assets, run.task.stored_facts
    return task
