"""The `predict` verb."""

import argparse
import json
from typing import Any

from maze_jax.commands.output import show
from maze_jax.commands.process import start_jax
from maze_jax.commands.runs import alphamaze_task, world_task
from maze_jax.data.puzzle_files import load_puzzles
from maze_jax.tasks import Run, load_run
from maze_jax.tasks.alphamaze.base import AlphaMazeTask


def run(arguments: argparse.Namespace) -> int:
    start_jax(arguments)
    stored = load_run(arguments.workdir, arguments.checkpoint)
    lines = (_solutions if isinstance(stored.task, AlphaMazeTask) else _answers)(stored, arguments)
    show(arguments, {"records": len(lines), "predictions": lines}, "\n".join(map(json.dumps, lines)))
    return 0


def _answers(stored: Run, arguments: argparse.Namespace) -> list[dict[str, Any]]:
    task = world_task(stored, arguments)
    table = task.read(arguments.data, needs_targets=False, whole=not arguments.depth)
    if arguments.free_running:
        table = task.predictor.without_sentences(table)
    answers = task.predictor.decode(stored.weights.trainable, table.walks)
    return [{"prediction": "\n".join(answer), "source": table.source(row)} for row, answer in enumerate(answers)]


def _solutions(stored: Run, arguments: argparse.Namespace) -> list[dict[str, Any]]:
    task = alphamaze_task(stored, arguments)
    tables, numbers, places = load_puzzles(arguments.data, task.policy.problems)
    rows = sorted(zip(numbers, places, task.bench.answer(stored.weights, tables), strict=True))
    return [answer.to_json() | {"source": str(place)} for _, place, answer in rows]
