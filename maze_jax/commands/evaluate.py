"""The `eval` verb."""

import argparse
from typing import Any

from maze_jax.analysis.summary import describe_certificate, describe_evaluation, protocol_note
from maze_jax.commands import mazebench, predictions, suite
from maze_jax.commands.flags import given_flags, refuse_flags, warn_of_flags
from maze_jax.commands.output import new_file, show
from maze_jax.commands.process import start_jax
from maze_jax.commands.runs import generating_task, open_run
from maze_jax.data.files import Table
from maze_jax.errors import InputError
from maze_jax.formats.storage import json_lines, write_whole
from maze_jax.scoring.facts import warn_of_wrong_labels
from maze_jax.tasks import StoredRun
from maze_jax.tasks.alphamaze.base import AlphaMazeTask
from maze_jax.tasks.certify import certify, check_certifiable
from maze_jax.tasks.world import WorldTask
from maze_jax.training import cluster
from maze_jax.training.task import HeldOut

_GENERATOR_FLAGS = ("family", "horizon", "count", "seed", "policy")
_RECORD_FLAGS = (*_GENERATOR_FLAGS, "split", "any_level")
_MODEL_FLAGS = ("workdir", "checkpoint", "temperature", "max_tokens", "context", "free_running", "certify", "suite")


def run(arguments: argparse.Namespace) -> int:
    _check_flags(arguments)
    errors_file = new_file(arguments.errors, arguments) if arguments.errors else None
    if arguments.predictions:
        start_jax(arguments)
        result, text, wrong = predictions.evaluate(arguments)
    else:
        stored = open_run(arguments)
        own = mazebench.evaluate if isinstance(stored.task, AlphaMazeTask) else _evaluate
        result, text, wrong = (*suite.evaluate(stored, arguments), []) if arguments.suite else own(stored, arguments)
    if errors_file:
        cluster.on_leader(lambda: write_whole(errors_file, json_lines(wrong)))
    show(arguments, result, text)
    return 0


def _check_flags(arguments: argparse.Namespace) -> None:
    if arguments.predictions:
        refuse_flags(arguments, _MODEL_FLAGS, "--predictions, which need no model")
    elif not arguments.workdir:
        raise InputError("eval needs --workdir=DIR, or --predictions=FILE")
    if arguments.suite:
        refuse_flags(arguments, (*_RECORD_FLAGS, "data", "depth", "errors", "certify"), "--suite, which is fixed")
    if arguments.data:
        refuse_flags(arguments, _RECORD_FLAGS, "--data, which names the records")


def _evaluate(stored: StoredRun, arguments: argparse.Namespace) -> tuple[dict[str, Any], str, list[dict[str, Any]]]:
    task = generating_task(stored, arguments)
    if arguments.certify:
        check_certifiable(task.predictor)
    table, from_files = _records(task, arguments)
    parameters, answers = stored.weights.trainable, None
    if arguments.free_running:
        marks, answers = task.predictor.mark_free_running(parameters, table)
    else:
        marks = task.predictor.mark(parameters, table)
    result: dict[str, Any] = task.predictor.summarise(table, marks) | {"step": stored.step}
    text = describe_evaluation(result)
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
    return result, text, task.predictor.mistakes(parameters, table, marks, answers) if arguments.errors else []


def _records(task: WorldTask, arguments: argparse.Namespace) -> tuple[Table, bool]:
    """The records to score, and whether they come from files."""
    generates = given_flags(arguments, _GENERATOR_FLAGS)
    split: HeldOut = arguments.split or "test"
    table = task.read(arguments.data) if arguments.data else None
    if not arguments.data and not generates:
        table = task.from_files(split)
    if task.config.task == "per_step" and arguments.policy == "goal":
        warn_of_flags(arguments, ("policy",), "on per_step records, which have one random action")
    if table is not None:
        warn_of_wrong_labels(table, is_trace=task.config.is_text)
        return table, True
    return task.generated(split, arguments.policy or "random"), False
