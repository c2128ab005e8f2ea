"""Judging the replies of another program."""

from collections.abc import Sequence

import numpy as np

from maze_jax.alphamaze.dataset import load_puzzles, table_layouts
from maze_jax.alphamaze.judge import Verdict, judge_tables
from maze_jax.alphamaze.scores import BenchScores, PuzzleAnswer, PuzzleMistake, summarise_verdicts
from maze_jax.alphamaze.text.parse import is_cut_off, response_moves
from maze_jax.errors import about
from maze_jax.io.reader import Objects
from maze_jax.reporting.reports import GIVEN
from maze_jax.scoring.predictions import AnswerLine, check_pairing, warn_of_lines
from maze_jax.trees import take


def score_replies(lines: list[AnswerLine], found: Objects, *, mistakes: bool = False) -> BenchScores:
    """Scores one reply for each record. With `mistakes`, it lists the failures in the order of the records."""
    tables, numbers, places = load_puzzles(found, lambda board: None)
    in_file_order = np.argsort(numbers)
    check_pairing(lines, [str(places[row]) for row in in_file_order])
    moves_by_line = [_moves(line) for line in lines]
    _warn_of_missing_answers(lines, moves_by_line)
    moves = [moves_by_line[number] for number in numbers]
    verdicts, fewest_moves = judge_tables(tables, moves)
    lengths = np.array([len(answer) for answer in moves])
    scores = summarise_verdicts(verdicts, lengths, fewest_moves, table_layouts(tables)).replace(split=GIVEN)
    if not mistakes:
        return scores
    puzzles = [take(table, row) for table in tables for row in range(len(table.target))]
    wrong = []
    for row in in_file_order[verdicts[in_file_order] != Verdict.SOLVED]:
        answer = PuzzleAnswer.of(lines[numbers[row]].text, moves[row], verdicts[row], fewest_moves[row])
        wrong.append(PuzzleMistake.on(puzzles[row], answer.replace(source=str(places[row]))))
    return scores.replace(mistakes=wrong)


def _moves(line: AnswerLine) -> Sequence[int]:
    with about(line.place):
        return response_moves(line.text)


def _warn_of_missing_answers(lines: list[AnswerLine], moves: list[Sequence[int]]) -> None:
    unanswered = [line for line, answer in zip(lines, moves, strict=True) if not answer]
    cut_off = [line for line in unanswered if is_cut_off(line.text)]
    if cut_off:
        warn_of_lines(cut_off, len(lines), "have no </think> and read as reasoning that was cut off")
    without_moves = [line for line in unanswered if not is_cut_off(line.text)]
    if without_moves:
        warn_of_lines(without_moves, len(lines), "have no move that is spelled as <|up|> or <up>, and so no answer")
