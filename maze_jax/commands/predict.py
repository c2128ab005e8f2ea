"""The `predict` verb."""

import argparse
import json

from maze_jax.commands.output import show
from maze_jax.commands.process import start_jax
from maze_jax.commands.runs import world_task
from maze_jax.tasks import load_run


def run(arguments: argparse.Namespace) -> int:
    start_jax(arguments)
    stored = load_run(arguments.workdir, arguments.checkpoint)
    task = world_task(stored, arguments)
    table = task.read(arguments.data, needs_targets=False, whole=not arguments.depth)
    if arguments.free_running:
        table = task.predictor.without_sentences(table)
    answers = task.predictor.decode(stored.weights.trainable, table.walks)
    lines = [{"prediction": "\n".join(answer), "source": table.source(row)} for row, answer in enumerate(answers)]
    show(arguments, {"records": len(lines), "predictions": lines}, "\n".join(map(json.dumps, lines)))
    return 0
