"""The `eval` verb."""

import argparse
from typing import Any

import numpy as np

from maze_jax.analysis.summary import describe_certificate, describe_scores, protocol_note
from maze_jax.commands import mazebench
from maze_jax.commands.flags import given_flags, refuse_flags
from maze_jax.commands.output import new_file, show
from maze_jax.commands.process import start_jax
from maze_jax.commands.runs import world_task
from maze_jax.data.files import Table
from maze_jax.data.sources import files_for
from maze_jax.data.walks import map_texts, take
from maze_jax.errors import InputError
from maze_jax.formats.sentences import ACTION_WORDS
from maze_jax.formats.storage import json_lines, write_whole
from maze_jax.scoring.metrics import Marks
from maze_jax.tasks import Run, load_run
from maze_jax.tasks.alphamaze.base import AlphaMazeTask
from maze_jax.tasks.certify import certify, check_certifiable
from maze_jax.tasks.world import WorldTask
from maze_jax.training import cluster
from maze_jax.training.task import HeldOut

_GENERATOR_FLAGS = ("family", "horizon", "count", "seed", "policy")


def run(arguments: argparse.Namespace) -> int:
    if arguments.data:
        refuse_flags(arguments, (*_GENERATOR_FLAGS, "split", "any_level"), "--data, which names the records")
    errors_file = new_file(arguments.errors, arguments) if arguments.errors else None
    start_jax(arguments)
    stored = load_run(arguments.workdir, arguments.checkpoint)
    evaluate = mazebench.evaluate if isinstance(stored.task, AlphaMazeTask) else _evaluate
    result, text, wrong = evaluate(stored, arguments)
    if errors_file:
        cluster.on_leader(lambda: write_whole(errors_file, json_lines(wrong)))
    show(arguments, result, text)
    return 0


def _evaluate(stored: Run, arguments: argparse.Namespace) -> tuple[dict[str, Any], str, list[dict[str, Any]]]:
    task = _task(stored, arguments)
    table, from_files = _records(task, arguments)
    parameters, answers = stored.weights.trainable, None
    if arguments.free_running:
        marks, answers = task.predictor.mark_free_running(parameters, table)
    else:
        marks = task.predictor.mark(parameters, table)
    result: dict[str, Any] = task.predictor.summarise(table, marks) | {"step": stored.step}
    text = describe_scores(result)
    if task.config.is_text:
        result["depth"] = task.config.data.depth
        text = f"The first {result['depth']} actions of each trace{', running free' * arguments.free_running}:\n{text}"
    if arguments.certify:
        result["certificate"] = certify(task.predictor, parameters, table)
        result["certified"] = result["certificate"]["certified"]
        text += "\n\n" + describe_certificate(result["certificate"])
    if note := protocol_note(task.config, stored.facts.get("data"), on_files=from_files):
        result["note"] = note
        text += "\n\n" + note
    return result, text, _wrong_records(task, parameters, table, marks, answers) if arguments.errors else []


def _task(stored: Run, arguments: argparse.Namespace) -> WorldTask:
    task = world_task(stored, arguments, eval_families=arguments.family, eval_size=arguments.count, seed=arguments.seed)
    if arguments.horizon:
        if task.config.task != "seq":
            raise InputError("--horizon is for the seq task; traces take --depth")
        families = list(dict.fromkeys(family.name for family in task.config.sets("eval_families")))
        task = world_task(stored._replace(task=task), arguments, eval_families=families, horizons=arguments.horizon)
    if arguments.certify:
        check_certifiable(task.predictor)
    return task


def _records(task: WorldTask, arguments: argparse.Namespace) -> tuple[Table, bool]:
    """The records to score, and whether they come from files."""
    generates = given_flags(arguments, _GENERATOR_FLAGS)
    split: HeldOut = arguments.split or "test"
    if files := arguments.data or ([] if generates else files_for(task.config, split)):
        table = task.read(files)
        task.warn_of_wrong_labels(table)
        return table, True
    return task.generated(split, arguments.policy or "random"), False


def _wrong_records(
    task: WorldTask, parameters: Any, table: Table, marks: Marks, answers: list[list[str]] | None
) -> list[dict[str, Any]]:
    wrong_RA = (marks.weight > 0) & ~marks.correct
    rows = np.flatnonzero(wrong_RA.any(1))
    if not len(rows):
        return []
    walks = take(table.walks, rows)
    decoded = [answers[row] for row in rows] if answers else task.predictor.decode(parameters, walks)
    return [
        {
            "source": table.source(int(row)),
            "map": text,
            "actions": [ACTION_WORDS[action] for action in table.walks.actions[row, : table.walks.length[row]]],
            "truth": "\n".join(truth),
            "prediction": "\n".join(ours),
            **({"first_wrong_step": int(wrong_RA[row].argmax()) + 1} if task.config.is_text else {}),
        }
        for row, text, truth, ours in zip(
            rows, map_texts(walks), task.predictor.true_answers(walks), decoded, strict=True
        )
    ]
