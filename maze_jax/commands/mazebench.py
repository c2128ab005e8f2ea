"""The `eval` verb, for a run of AlphaMaze."""

import argparse
from typing import Any

from maze_jax.analysis.mazebench import describe_mazebench
from maze_jax.commands.flags import warn_of_flags
from maze_jax.commands.runs import alphamaze_task
from maze_jax.config.alphamaze import MAZEBENCH_BOARD
from maze_jax.data.puzzle_files import load_puzzles
from maze_jax.formats.reader import objects
from maze_jax.tasks import StoredRun
from maze_jax.tasks.alphamaze.bench import summarise
from maze_jax.tasks.alphamaze.grpo import GrpoTask

_FILE_NOTE = "A file is outside our split by layout, so training may have seen these mazes' walls."


def evaluate(stored: StoredRun, arguments: argparse.Namespace) -> tuple[dict[str, Any], str, list[dict[str, Any]]]:
    """The scores, their text, and the wrong records if the flags ask for them."""
    changes = {"family": arguments.family, "eval_size": arguments.count, "seed": arguments.seed}
    task = alphamaze_task(stored, arguments, **changes, mazebench=False if arguments.any_level else None)
    if task.config.board != MAZEBENCH_BOARD:
        warn_of_flags(arguments, ("any_level",), "here: MazeBench's shares are for 5x5 mazes")
    if arguments.data:
        tables, _, places = load_puzzles(objects(arguments.data), task.policy.problems)
    else:
        tables, places = [task.held_out(arguments.split or "test")], []
    answers = task.bench.answer(stored.weights, tables)
    result = summarise(answers) | {"step": stored.step}
    if isinstance(task, GrpoTask) and stored.step:
        result |= task.against_start(stored.weights, tables, answers)
    text = describe_mazebench(result)
    if arguments.data:
        result["note"], text = _FILE_NOTE, f"{text}\n\n{_FILE_NOTE}"
    return result, text, task.bench.mistakes(tables, answers, places) if arguments.errors else []
