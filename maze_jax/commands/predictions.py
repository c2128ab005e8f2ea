"""`eval --predictions`: scoring the answers of a model from anywhere."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from maze_jax.analysis.summary import describe_evaluation
from maze_jax.commands.flags import refuse_flags
from maze_jax.data.files import load_table
from maze_jax.data.puzzle_files import load_puzzles
from maze_jax.data.walks import true_answers
from maze_jax.errors import InputError, about
from maze_jax.formats.alphamaze.parse import is_puzzle_record, response_moves
from maze_jax.formats.opening import STANDARD_INPUT
from maze_jax.formats.reader import Place, objects, read
from maze_jax.formats.records import text_field
from maze_jax.scoring.facts import warn_of_wrong_labels
from maze_jax.scoring.judge import judge_tables, summarise_verdicts
from maze_jax.scoring.metrics import mark_answers, summarise_answers
from maze_jax.scoring.mistakes import wrong_records

Outcome = tuple[dict[str, Any], str, list[dict[str, Any]]]


def evaluate(arguments: argparse.Namespace) -> Outcome:
    if not arguments.data or STANDARD_INPUT in arguments.data:
        raise InputError("--predictions needs --data=FILE, the records that they answer")
    lines = list(read([arguments.predictions], _prediction))
    _, first = next(read(arguments.data, dict))
    if "trace" not in first:
        refuse_flags(arguments, ("depth",), "records that are not traces")
    return _puzzles(lines, arguments) if is_puzzle_record(first) else _walks(lines, arguments, "trace" in first)


def _prediction(fields: Mapping[str, Any]) -> str:
    if "prediction" not in fields:
        raise InputError("the record has no 'prediction' key")
    return text_field(fields, "prediction")


def _check_count(lines: list[tuple[Place, str]], records: int) -> None:
    if len(lines) != records:
        raise InputError(f"{lines[0][0].file} has {len(lines):,} predictions, but --data has {records:,} records")


def _walks(lines: list[tuple[Place, str]], arguments: argparse.Namespace, is_trace: bool) -> Outcome:
    table = load_table(arguments.data, is_trace=is_trace, depth=arguments.depth)
    _check_count(lines, len(table))
    warn_of_wrong_labels(table, is_trace=is_trace)
    answers = [list(map(str.strip, text.strip().split("\n") if is_trace else [text])) for _, text in lines]
    tag = "<TXT>" if is_trace else "<POS>"
    if not any(tag in text for _, text in lines):
        raise InputError(f"{lines[0][0]}: no prediction has the tag {tag}; give whole answers, as in the targets")
    correct = mark_answers(answers, true_answers(table.walks, is_trace=is_trace))
    result = summarise_answers(table, correct, is_trace=is_trace)
    if not arguments.errors:
        return result, describe_evaluation(result), []
    wrong = wrong_records(table, correct, lambda rows: [answers[row] for row in rows], is_trace=is_trace)
    return result, describe_evaluation(result), wrong


def _moves(place: Place, response: str) -> Sequence[int]:
    with about(place):
        return response_moves(response)


def _puzzles(lines: list[tuple[Place, str]], arguments: argparse.Namespace) -> Outcome:
    refuse_flags(arguments, ("errors",), "predictions for AlphaMaze; `check` lists responses that fail")
    tables, numbers, _ = load_puzzles(objects(arguments.data), lambda board: None)
    _check_count(lines, len(numbers))
    moves = [_moves(*lines[number]) for number in numbers]
    verdicts, fewest_moves = judge_tables(tables, moves)
    result = summarise_verdicts(verdicts, np.array(list(map(len, moves))), fewest_moves)
    return result, describe_evaluation(result), []
