"""Opening a run with the flags that `eval` and `predict` share."""

import argparse
import dataclasses
from typing import Any

from maze_jax.config.loading import freeze
from maze_jax.errors import InputError
from maze_jax.tasks import Run
from maze_jax.tasks.world import WorldTask


def world_task(run: Run, arguments: argparse.Namespace, **data: Any) -> WorldTask:
    """The run's task, with those keys of `config.data` replaced that the flags or `data` give."""
    if not isinstance(run.task, WorldTask):
        raise InputError(f"{arguments.verb} does not take a run of the {run.task.config.task} task")
    for flag in ("depth", "context", "free_running"):
        if getattr(arguments, flag) and not run.task.config.is_text:
            raise InputError(f"--{flag} is for text traces, but this run predicts positions")
    values = dataclasses.asdict(run.task.config)
    data |= {"depth": arguments.depth, "context": arguments.context}
    values["data"] |= {key: value for key, value in data.items() if value is not None}
    config: Any = freeze(values)
    return run.task if config == run.task.config else WorldTask(config)
