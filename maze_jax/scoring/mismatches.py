"""Replaying a stream of records through the environment, in bounded memory."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from maze_jax.data.walks import Shape, stack_records
from maze_jax.formats.reader import Place
from maze_jax.formats.records import Record, position_text
from maze_jax.formats.sentences import ABSENT, SENTENCES, WIN_SENTENCE
from maze_jax.scoring.facts import facts_of, mislabelled

_CELLS_PER_BATCH = 1 << 18


class Replayer:
    """Collects records of like shape, so that a few compiled programs serve any file."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[Shape, bool], list[tuple[Place, Record]]] = defaultdict(list)

    def add(self, place: Place, record: Record) -> Iterator[tuple[Place, str]]:
        """Yields the mismatches of any batch that this record fills."""
        rows, columns = record.maze.canvas
        kind = Shape(_round_up(rows), _round_up(columns), _round_up(len(record.actions))), record.is_trace
        self._waiting[kind].append((place, record))
        if len(self._waiting[kind]) == _batch_size(kind[0]):
            yield from self._replay(*kind)

    def finish(self) -> Iterator[tuple[Place, str]]:
        for kind in list(self._waiting):
            yield from self._replay(*kind)

    def _replay(self, shape: Shape, is_trace: bool) -> Iterator[tuple[Place, str]]:
        places, records = zip(*self._waiting.pop((shape, is_trace)), strict=True)
        walks = stack_records(records, shape, _batch_size(shape))
        facts = facts_of(walks, is_trace=is_trace)
        wrong = mislabelled(walks, facts, is_trace=is_trace)
        for row, (place, record) in enumerate(zip(places, records, strict=True)):
            if record.sentences is not None:
                if problem := _trace_problem(record, facts.sentences[row], bool(wrong[row])):
                    yield place, problem
            elif wrong[row] and record.position is not None:
                given, true = position_text(record.position), position_text(facts.position[row])
                yield place, f"the target is {given}, but the environment gives {true}"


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


def _round_up(size: int) -> int:
    return max(8, 1 << (size - 1).bit_length())


def _batch_size(shape: Shape) -> int:
    return max(1, _CELLS_PER_BATCH // (shape.rows * shape.columns + shape.actions))
