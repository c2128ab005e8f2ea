"""The `predict` verb."""

import argparse
import json

from maze_jax.commands.output import show
from maze_jax.commands.runs import alphamaze_task, open_run, world_task
from maze_jax.formats.reader import objects
from maze_jax.tasks.alphamaze.base import AlphaMazeTask


def run(arguments: argparse.Namespace) -> int:
    stored, found = open_run(arguments), objects(arguments.data)
    if isinstance(stored.task, AlphaMazeTask):
        lines = alphamaze_task(stored, arguments).predict(stored.weights, found)
    else:
        lines = world_task(stored, arguments).predict(stored.weights, found, arguments.depth, arguments.free_running)
    show(arguments, {"records": len(lines), "predictions": lines}, "\n".join(map(json.dumps, lines)))
    return 0
