"""`eval --predictions`: scoring the answers of a model from anywhere."""

import argparse
import filecmp
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from absl import logging

from maze_jax.analysis.summary import describe_evaluation
from maze_jax.commands.flags import refuse_flags
from maze_jax.data.files import load_table
from maze_jax.data.puzzle_files import load_puzzles
from maze_jax.data.walks import true_answers
from maze_jax.errors import InputError, about
from maze_jax.formats.alphamaze.parse import is_cut_off, response_moves
from maze_jax.formats.alphamaze.records import is_puzzle_record
from maze_jax.formats.finding import find_files
from maze_jax.formats.opening import STANDARD_INPUT
from maze_jax.formats.reader import Place, objects, read
from maze_jax.formats.records import sentence_text, text_field
from maze_jax.formats.sentences import SENTENCES
from maze_jax.scoring.facts import warn_of_wrong_labels
from maze_jax.scoring.judge import judge_tables, summarise_verdicts
from maze_jax.scoring.metrics import mark_answers, summarise_answers
from maze_jax.scoring.mistakes import wrong_records

Outcome = tuple[dict[str, Any], str, list[dict[str, Any]]]
_ANSWER = re.compile(r"<POS>\(-?[0-9]+, -?[0-9]+\)</POS>")


class _Line(NamedTuple):
    place: Place
    text: str
    source: Any


def evaluate(arguments: argparse.Namespace) -> Outcome:
    if not arguments.data or STANDARD_INPUT in arguments.data:
        raise InputError("--predictions needs --data=FILE, the records that they answer")
    lines = [_Line(place, *fields) for place, fields in read([arguments.predictions], _prediction)]
    files = find_files(arguments.data)
    _, first = next(read(files, dict))
    if "trace" not in first:
        refuse_flags(arguments, ("depth",), "records that are not traces")
    if is_puzzle_record(first):
        return _puzzles(lines, files, arguments)
    return _walks(lines, files, arguments, "trace" in first)


def _prediction(fields: Mapping[str, Any]) -> tuple[str, Any]:
    if "prediction" not in fields:
        raise InputError("the record has no 'prediction' key")
    return text_field(fields, "prediction"), fields.get("source")


def _check_pairing(lines: list[_Line], sources: Sequence[str]) -> None:
    """Predictions are paired with records by their order alone."""
    if len(lines) != len(sources):
        raise InputError(
            f"{lines[0].place.file} has {len(lines):,} predictions, but --data has {len(sources):,} records"
        )
    others = [(line, own) for line, own in zip(lines, sources, strict=True) if not _may_mean(line.source, own)]
    if others:
        line, own = others[0]
        _warn([line for line, _ in others], len(lines), f"name another source: {line.source!r} is scored against {own}")


def _may_mean(given: Any, own: str) -> bool:
    """A file that is not here may have moved, so its name decides. A source without a line is the user's own label."""
    if given == own or not (
        named := re.fullmatch(r"(.+?)(?:, line ([0-9]+))?", given if isinstance(given, str) else "")
    ):
        return True
    (file, _, line), theirs = own.rpartition(", line "), named[1]
    if named[2] not in (None, line):
        return False
    if os.path.isfile(theirs) and os.path.isfile(file):  # noqa: PTH113 (unlike Path's, it never raises)
        return filecmp.cmp(theirs, file)
    return PurePath(theirs).name == PurePath(file).name or not (named[2] or ".json" in theirs)


def _warn(affected: Sequence[_Line], count: int, problem: str) -> None:
    logging.warning("%d of %d predictions, first at %s, %s.", len(affected), count, affected[0].place, problem)


def _warn_of_spelling(lines: list[_Line], answers: list[list[str]], truths: list[list[str]], is_trace: bool) -> None:
    sentences = set(map(sentence_text, range(len(SENTENCES))))
    is_known = sentences.__contains__ if is_trace else _ANSWER.fullmatch
    rows = list(zip(lines, answers, truths, strict=True))
    odd = [
        (line, text, true)
        for line, own, truth in rows
        for text, true in zip(own, truth, strict=False)
        if not is_known(text)
    ]
    if odd:
        problem = f"are not spelled as the targets are, and count as wrong: {odd[0][1][:80]!r}, for {odd[0][2]!r}"
        _warn(list({line.place: line for line, _, _ in odd}.values()), len(lines), problem)
    if short := [line for line, own, truth in rows if len(own) < len(truth)]:
        _warn(short, len(lines), "have fewer lines than the trace has actions; the rest count as wrong (see --depth)")


def _walks(lines: list[_Line], files: list[str], arguments: argparse.Namespace, is_trace: bool) -> Outcome:
    table = load_table(files, is_trace=is_trace, depth=arguments.depth)
    _check_pairing(lines, list(map(table.source, range(len(table)))))
    warn_of_wrong_labels(table, is_trace=is_trace)
    answers = [list(map(str.strip, text.strip().split("\n") if is_trace else [text])) for _, text, _ in lines]
    tag = "<TXT>" if is_trace else "<POS>"
    if not any(tag in line.text for line in lines):
        raise InputError(f"{lines[0].place}: no prediction has the tag {tag}; give whole answers, as in the targets")
    truths = true_answers(table.walks, is_trace=is_trace)
    _warn_of_spelling(lines, answers, truths, is_trace)
    correct = mark_answers(answers, truths)
    result = summarise_answers(table, correct, is_trace=is_trace)
    if not arguments.errors:
        return result, describe_evaluation(result), []
    wrong = wrong_records(table, correct, lambda rows: [answers[row] for row in rows], is_trace=is_trace)
    return result, describe_evaluation(result), wrong


def _moves(line: _Line) -> Sequence[int]:
    with about(line.place):
        return response_moves(line.text)


def _puzzles(lines: list[_Line], files: list[str], arguments: argparse.Namespace) -> Outcome:
    refuse_flags(arguments, ("errors",), "predictions for AlphaMaze; `check` lists responses that fail")
    tables, numbers, places = load_puzzles(objects(files), lambda board: None)
    _check_pairing(lines, [str(places[row]) for row in np.argsort(numbers)])
    moves = [_moves(lines[number]) for number in numbers]
    if cut_off := [line for line in lines if is_cut_off(line.text)]:
        _warn(cut_off, len(lines), "have no </think> and are more than a run of moves: they count as cut off")
    if bare := [
        lines[number]
        for number, own in zip(numbers, moves, strict=True)
        if not own and not is_cut_off(lines[number].text)
    ]:
        _warn(bare, len(lines), "have no move that is spelled as <|up|> or <up>, and so no answer")
    verdicts, fewest_moves = judge_tables(tables, moves)
    result = summarise_verdicts(verdicts, np.array(list(map(len, moves))), fewest_moves)
    return result, describe_evaluation(result), []
