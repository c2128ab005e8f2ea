"""Replaying a stream of records through the environment, in bounded memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from maze_jax.data.problems import stack_puzzles
from maze_jax.data.walks import Shape, stack_records
from maze_jax.formats.alphamaze.parse import PuzzleRecord, is_puzzle_record, parse_puzzle_record
from maze_jax.formats.reader import Place, read
from maze_jax.formats.records import Record, parse_record, position_text
from maze_jax.formats.sentences import ABSENT, SENTENCES, WIN_SENTENCE
from maze_jax.scoring.facts import facts_of, mislabelled
from maze_jax.scoring.judge import Verdict, judge_all, stack_routes

_CELLS_PER_BATCH = 1 << 18
_LISTED = 20

AnyRecord = Record | PuzzleRecord
_Kind = tuple[Shape, Callable[[Sequence[Any], Shape], Iterable[str | None]]]


def parse_any_record(fields: Mapping[str, Any]) -> AnyRecord:
    return parse_puzzle_record(fields) if is_puzzle_record(fields) else parse_record(fields)


class Checker:
    """Counts records and mismatches. It collects records of like shape, so that a few programs serve any file."""

    def __init__(self) -> None:
        self.records = self.unanswered = self.mismatches = 0
        self._listed: list[tuple[Place, str]] = []
        self._waiting: dict[_Kind, list[tuple[Place, AnyRecord]]] = defaultdict(list)

    def read(self, paths: Iterable[str]) -> Iterator[AnyRecord]:
        """Yields the files' records. The counts are complete after the last."""
        for place, record in read(paths, parse_any_record):
            self.records += 1
            self.unanswered += not record.is_answered
            self._add(place, record)
            yield record
        for kind in list(self._waiting):
            self._replay(kind)

    def first_mismatches(self) -> list[dict[str, Any]]:
        return [{"file": place.file, "line": place.line, "problem": problem} for place, problem in self._listed]

    def _add(self, place: Place, record: AnyRecord) -> None:
        if isinstance(record, PuzzleRecord):
            kind: _Kind = Shape(*record.puzzle.maze.canvas, _round_up(len(record.moves or ()), 32)), _judge_responses
        else:
            shape = Shape(*map(_round_up, (*record.maze.canvas, len(record.actions))))
            kind = shape, _replay_traces if record.is_trace else _replay_positions
        self._waiting[kind].append((place, record))
        if len(self._waiting[kind]) == _batch_size(kind[0]):
            self._replay(kind)

    def _replay(self, kind: _Kind) -> None:
        (shape, problems_of), (places, records) = kind, zip(*self._waiting.pop(kind), strict=True)
        for place, problem in zip(places, problems_of(records, shape), strict=True):
            if problem:
                self.mismatches += 1
                self._listed = sorted([*self._listed, (place, problem)])[:_LISTED]


def _judge_responses(records: Sequence[PuzzleRecord], shape: Shape) -> Iterator[str | None]:
    routes = stack_routes([record.moves or () for record in records], shape.actions)
    verdicts = judge_all(stack_puzzles([record.puzzle for record in records]), routes)[0]
    for record, verdict in zip(records, map(Verdict, verdicts.tolist()), strict=True):
        fails = record.is_answered and verdict != Verdict.SOLVED
        yield f"the response does not solve its maze: {verdict.words}" if fails else None


def _replay_positions(records: Sequence[Record], shape: Shape) -> Iterator[str | None]:
    facts = facts_of(stack_records(records, shape, _batch_size(shape)), is_trace=False)
    for record, true in zip(records, map(tuple, facts.position.tolist()), strict=False):
        if record.position is None or record.position == true:
            yield None
        else:
            yield f"the target is {position_text(record.position)}, but the environment gives {position_text(true)}"


def _replay_traces(records: Sequence[Record], shape: Shape) -> Iterator[str | None]:
    walks = stack_records(records, shape, _batch_size(shape))
    facts = facts_of(walks, is_trace=True)
    return map(_trace_problem, records, facts.sentences, mislabelled(walks, facts, is_trace=True))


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


def _round_up(size: int, least: int = 8) -> int:
    return max(least, 1 << (size - 1).bit_length())


def _batch_size(shape: Shape) -> int:
    return max(1, _CELLS_PER_BATCH // (shape.rows * shape.columns + shape.actions))
