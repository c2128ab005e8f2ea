"""Position records and traces, held to the environment's own answers."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import jax
import numpy as np

from maze_jax.errors import InputError
from maze_jax.io.chunks import rows_by
from maze_jax.io.reader import Place, Source, objects
from maze_jax.scoring.checker import AuditReport, RecordKind, Replayed, padded_rows, round_up
from maze_jax.scoring.overlap import Fingerprint, overlap
from maze_jax.text.sentences import ABSENT, SENTENCES, UNKNOWN, WIN_SENTENCE, position_text
from maze_jax.trees import take
from maze_jax.world.answers import POSITION, format_of
from maze_jax.world.data.dataset import make_dataset
from maze_jax.world.data.records import Record, parse_record
from maze_jax.world.data.stacking import parse_each_size, stack_records
from maze_jax.world.data.walks import Shape, Walk, walk_fingerprints
from maze_jax.world.replay import mislabelled, true_walks
from maze_jax.world.simulators import FOREIGN


def _replay(places: Sequence[Place], records: Sequence[Record]) -> Iterator[Replayed]:
    """Replays a chunk of records, and yields the problems of each group of like ones."""
    buckets: dict[tuple[bool, Shape], list[int]] = defaultdict(list)
    kinds = [(record.has_map, record.is_trace, record.map.size, len(record.actions)) for record in records]
    for (has_map, is_trace, size, actions), rows in rows_by(kinds).items():
        if has_map:
            # Shapes are rounded up, so that few programs are compiled.
            buckets[is_trace, Shape(round_up(size[0]), round_up(size[1]), round_up(actions, 8))] += rows
        else:
            problems = {row: _mapless_problem(records[row]) for row in rows}
            # The refusal is lazy, since only `audit` looks at the fingerprints.
            yield Replayed(_found(problems), map(_refuse_fingerprint, [places[rows[0]]]))

    try:
        stacks = [
            stack_records([places[row] for row in rows], [records[row] for row in rows], shape)
            for (_, shape), rows in buckets.items()
        ]
    except InputError:
        parse_each_size(places, records)  # Another stack may hold an earlier fault.
        raise
    for rows, walks in zip(buckets.values(), stacks, strict=True):
        problems = _label_problems(walks, [records[row] for row in rows])
        yield Replayed(_found({rows[at]: problem for at, problem in problems.items()}), walk_fingerprints(walks))


def _label_problems(walks: Walk, records: Sequence[Record]) -> dict[int, str | None]:
    """Returns, by row, what is wrong with the answers of records that are all of one kind."""
    answers = format_of(records[0])
    rows, columns = walks.maze.canvas
    padded = take(walks, padded_rows(len(records), rows * columns + walks.actions.shape[1]))
    true = true_walks(padded, answers)
    if answers.is_trace:
        wrong = mislabelled(padded, true, answers)
        return {row: _trace_problem(record, true.sentences[row], wrong[row]) for row, record in enumerate(records)}
    wrong = np.any(padded.position != true.position, 1)[: len(records)]
    return {row: _position_problem(records[row], true.position[row]) for row in np.flatnonzero(wrong).tolist()}


def _found(problems: Mapping[int, str | None]) -> list[tuple[int, str]]:
    return [(row, problem) for row, problem in problems.items() if problem]


def audit_foreign_records(train: Sequence[Source], valid: Sequence[Source]) -> AuditReport:
    """Counts the overlap of two sets of another simulator's records, whose labels cannot be checked."""
    sides = (make_dataset(objects(side), POSITION, FOREIGN, needs_targets=False).walks for side in (train, valid))
    counts = overlap(*map(walk_fingerprints, sides))
    return AuditReport(**counts.to_dict(), label_errors=None, train_label_errors=None, first_label_errors=[])


def _position_problem(record: Record, true: Iterable[int]) -> str | None:
    if record.position is None:
        return None
    return f"the target is {position_text(record.position)}, but the environment gives {position_text(true)}"


def _trace_problem(record: Record, true: jax.Array, is_wrong: bool) -> str | None:
    sentences = record.sentences or ()
    if is_wrong:
        step = next(step for step, given in enumerate(sentences) if given not in (ABSENT, true[step]))
        if true[step] == ABSENT:
            return f"action {step + 1} comes after the win"
        return f"after action {step + 1} the environment says: {SENTENCES[true[step]]}"
    return _ending_problem(record)


def _mapless_problem(record: Record) -> str | None:
    # Without the maze, a trace can be held only to the game's words.
    sentences = list(record.sentences or ())
    if UNKNOWN in sentences:
        return f"the game never prints the sentence of action {sentences.index(UNKNOWN) + 1}"
    if WIN_SENTENCE in sentences[:-1]:
        return f"action {sentences.index(WIN_SENTENCE) + 2} comes after the win"
    return _ending_problem(record)


def _ending_problem(record: Record) -> str | None:
    sentences = record.sentences or ()
    if ABSENT in sentences or record.ends_in_win == (sentences[-1] == WIN_SENTENCE):
        return None
    return "it has <END>Win</END> but no win" if record.ends_in_win else "it wins but has no <END>Win</END>"


def _refuse_fingerprint(place: Place) -> Fingerprint:
    raise InputError(f"{place}: the trace has no <MAP> block, so its overlap with other records is not known")


WALK_RECORDS = RecordKind(functools.partial(parse_record, needs_map=False), _replay, parse_each_size)
