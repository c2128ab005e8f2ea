"""Checks that the answers in AlphaMaze's records solve their mazes."""

from collections.abc import Iterator, Sequence

from maze_jax.alphamaze.judge import Verdict, judge_all, stack_routes
from maze_jax.alphamaze.problems import puzzle_fingerprints
from maze_jax.alphamaze.text.records import PuzzleRecord, parse_puzzle_record
from maze_jax.io.chunks import rows_by
from maze_jax.io.reader import Place
from maze_jax.scoring.checker import RecordKind, Replayed, padded_rows, round_up
from maze_jax.trees import stack, take


def _replay(places: Sequence[Place], records: Sequence[PuzzleRecord]) -> Iterator[Replayed]:
    # Records are grouped by board and by rounded length, so that few shapes compile.
    shapes = [(x.puzzle.maze.canvas, round_up(max(len(x.moves or ()), len(x.reply or ())), 32)) for x in records]
    for ((height, width), room), rows in rows_by(shapes).items():
        puzzles = stack([records[row].puzzle for row in rows])
        padded = padded_rows(len(rows), height * width + room)
        problems = {row: records[row].fault for row in rows if records[row].fault}
        for name, field in (("assistant's reply", "reply"), ("response", "moves")):
            answers = [getattr(records[row], field) for row in rows]
            verdicts = judge_all(take(puzzles, padded), stack_routes([answers[at] or () for at in padded], room))[0]
            for row, moves, verdict in zip(rows, answers, map(Verdict, verdicts.tolist()), strict=False):
                if moves is not None and verdict != Verdict.SOLVED:
                    problems[row] = f"the {name} does not solve its maze: {verdict.words}"
        yield Replayed(problems.items(), puzzle_fingerprints(puzzles))


PUZZLE_RECORDS = RecordKind(parse_puzzle_record, _replay)
