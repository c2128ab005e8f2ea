"""Replaying a stream of records through the environment, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from maze_jax.data.batches import chunks, parse_each_size, rows_by, stack_records
from maze_jax.data.problems import stack_puzzles
from maze_jax.data.walks import Shape, Walk, take
from maze_jax.env.puzzles import Puzzle
from maze_jax.errors import InputError
from maze_jax.formats.alphamaze.records import PuzzleRecord, is_puzzle_record, parse_puzzle_record
from maze_jax.formats.reader import Place, read
from maze_jax.formats.records import Record, parse_record, position_text
from maze_jax.formats.sentences import ABSENT, SENTENCES, WIN_SENTENCE
from maze_jax.scoring.facts import mislabelled, true_walks
from maze_jax.scoring.judge import Verdict, judge_all, stack_routes

_LISTED = 20
_FEWEST_CELLS = 1 << 15  # Below this, padding costs less than compiling for another number of rows.

AnyRecord = Record | PuzzleRecord
_Problems = Iterable[tuple[int, str]]  # Rows, and what is wrong with them.
_Kind = tuple[Callable[..., _Problems], Shape]


def parse_any_record(fields: Mapping[str, Any]) -> AnyRecord:
    return parse_puzzle_record(fields) if is_puzzle_record(fields) else parse_record(fields)


class Checker:
    """Counts records and mismatches. It rounds shapes up, so that a few programs serve any file."""

    def __init__(self) -> None:
        self.records = self.unanswered = self.mismatches = 0
        self._listed: list[tuple[int, Place, str]] = []

    def read(self, paths: Iterable[str]) -> Iterator[Walk | Puzzle]:
        """Yields the files' records, in stacks."""
        for places, records in chunks(read(paths, parse_any_record)):
            for (check, shape), rows, stack in _stacks(places, records):
                count = _round_up(len(rows), _FEWEST_CELLS // (shape.rows * shape.columns + shape.actions))
                problems = check([records[row] for row in rows], take(stack, np.arange(count) % len(rows)), shape)
                listed = [(self.records + rows[at], places[rows[at]], problem) for at, problem in problems]
                self.mismatches += len(listed)
                self._listed = sorted(self._listed + listed)[:_LISTED]
                yield stack
            self.records += len(records)
            self.unanswered += sum(not record.is_answered for record in records)

    def first_mismatches(self) -> list[dict[str, Any]]:
        return [{"file": place.file, "line": place.line, "problem": problem} for _, place, problem in self._listed]


def _stacks(places: Sequence[Place], records: Sequence[Any]) -> list[tuple[_Kind, list[int], Any]]:
    def stack(kind: _Kind, rows: list[int]) -> Walk | Puzzle:
        if kind[0] is _judge_responses:
            return stack_puzzles([records[row].puzzle for row in rows])
        return stack_records([places[row] for row in rows], [records[row] for row in rows], kind[1])

    try:
        return [(kind, rows, stack(kind, rows)) for kind, rows in _by_kind(records).items()]
    except InputError:
        parse_each_size(places, records)  # Another stack may hold an earlier fault.
        raise


def _by_kind(records: Sequence[AnyRecord]) -> dict[_Kind, list[int]]:
    def exact_kind(record: AnyRecord) -> tuple:
        if isinstance(record, PuzzleRecord):
            return (
                _judge_responses,
                record.puzzle.maze.canvas,
                max(len(record.moves or ()), len(record.reply or ()), 32),
            )
        return _replay_positions if record.sentences is None else _replay_traces, record.map.size, len(record.actions)

    groups: dict[_Kind, list[int]] = {}
    for (check, size, actions), rows in rows_by(list(map(exact_kind, records))).items():
        height, width = size if check is _judge_responses else map(_round_up, size)
        groups.setdefault((check, Shape(height, width, _round_up(actions, 8))), []).extend(rows)
    return groups


def _judge_responses(records: Sequence[PuzzleRecord], puzzles: Puzzle, shape: Shape) -> _Problems:
    problems = {row: record.fault for row, record in enumerate(records) if record.fault}
    for name, answers in (("assistant's reply", [r.reply for r in records]), ("response", [r.moves for r in records])):
        padded = [moves or () for moves in answers] + [()] * (len(puzzles.target) - len(records))
        verdicts = judge_all(puzzles, stack_routes(padded, shape.actions))[0]
        for row, (moves, verdict) in enumerate(zip(answers, map(Verdict, verdicts.tolist()), strict=False)):
            if moves is not None and verdict != Verdict.SOLVED:
                problems[row] = f"the {name} does not solve its maze: {verdict.words}"
    return problems.items()


def _replay_positions(records: Sequence[Record], walks: Walk, shape: Shape) -> _Problems:
    true = true_walks(walks, is_trace=False)
    for row in np.flatnonzero(mislabelled(walks, true, is_trace=False)[: len(records)]).tolist():
        if given := records[row].position:
            yield (
                row,
                f"the target is {position_text(given)}, but the environment gives {position_text(true.position[row])}",
            )


def _replay_traces(records: Sequence[Record], walks: Walk, shape: Shape) -> _Problems:
    true = true_walks(walks, is_trace=True)
    problems = map(_trace_problem, records, true.sentences, mislabelled(walks, true, is_trace=True))
    return [(row, problem) for row, problem in enumerate(problems) if problem]


def _trace_problem(record: Record, true: np.ndarray, is_wrong: bool) -> str | None:
    sentences = record.sentences or ()
    if is_wrong:
        step = next(step for step, given in enumerate(sentences) if given not in (ABSENT, true[step]))
        if true[step] == ABSENT:
            return f"action {step + 1} comes after the win"
        return f"after action {step + 1} the environment says: {SENTENCES[true[step]]}"
    if ABSENT not in sentences and record.ends_in_win != (sentences[-1] == WIN_SENTENCE):
        return "it has an <END> but no win" if record.ends_in_win else "it wins but has no <END>"
    return None


def _round_up(size: int, least: int = 4) -> int:
    return max(least, 1 << (size - 1).bit_length())
