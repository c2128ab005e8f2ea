"""The `suite` verb, and `eval --suite`."""

import argparse
from typing import Any

from etils import epath

from maze_jax.analysis.summary import describe_suite, protocol_note
from maze_jax.commands.output import new_file, show
from maze_jax.commands.process import start_jax
from maze_jax.commands.runs import alphamaze_task, world_task
from maze_jax.data.files import Table
from maze_jax.data.suite import SUITE_VERSION, suite
from maze_jax.env.puzzles import Puzzle
from maze_jax.errors import InputError
from maze_jax.formats.storage import write_whole
from maze_jax.tasks import StoredRun
from maze_jax.tasks.alphamaze.base import AlphaMazeTask
from maze_jax.tasks.alphamaze.bench import summarise


def run(arguments: argparse.Namespace) -> int:
    start_jax(arguments)
    out, sets = epath.Path(arguments.out).expanduser(), suite(arguments.task)
    paths = [new_file(str(out / f"{each.name}.jsonl"), arguments) for each in sets]
    for path, each in zip(paths, sets, strict=True):
        write_whole(path, each.content)
    result = {"suite_version": SUITE_VERSION, "files": list(map(str, paths))}
    show(arguments, result, f"Wrote the {len(sets)} sets of suite {SUITE_VERSION} to {out}")
    return 0


def evaluate(stored: StoredRun, arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    note = None
    if isinstance(stored.task, AlphaMazeTask):
        kind, solver = "alphamaze", alphamaze_task(stored, arguments)

        def score_puzzles(puzzles: Puzzle) -> dict[str, Any]:
            return summarise(solver.bench.answer(stored.weights, [puzzles]))

    else:
        predictor = world_task(stored, arguments).predictor
        kind = "text" if predictor.config.is_text else "seq"
        note = protocol_note(predictor.config, stored.facts.get("data"), on_files=False)

        def score_walks(table: Table) -> dict[str, Any]:
            predictor.check_table(table)
            if arguments.free_running:
                return predictor.summarise(table, predictor.mark_free_running(stored.weights.trainable, table)[0])
            return predictor.evaluate(stored.weights.trainable, table)

    sets = {}
    for each in suite(kind):
        try:
            scores = (score_puzzles if kind == "alphamaze" else score_walks)(each.records)
        except InputError as error:
            scores = {"cannot_take": str(error)}
        sets[each.name] = {"group": each.group, **scores}
    result = {"suite_version": SUITE_VERSION, "step": stored.step, "sets": sets} | ({"note": note} if note else {})
    return result, describe_suite(result)
