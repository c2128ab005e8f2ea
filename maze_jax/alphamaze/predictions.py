"""Judging the replies of another program."""

from collections.abc import Sequence

import numpy as np

from maze_jax.alphamaze.dataset import load_puzzles
from maze_jax.alphamaze.judge import judge_tables
from maze_jax.alphamaze.reports import BenchScores, summarise_verdicts
from maze_jax.alphamaze.text.parse import is_cut_off, response_moves
from maze_jax.errors import about
from maze_jax.io.reader import Objects
from maze_jax.scoring.predictions import AnswerLine, check_pairing, warn_of_lines


def score_replies(lines: list[AnswerLine], found: Objects) -> BenchScores:
    tables, numbers, places = load_puzzles(found, lambda board: None)
    check_pairing(lines, [str(places[row]) for row in np.argsort(numbers)])
    moves = [_moves(lines[number]) for number in numbers]
    if cut_off := [line for line in lines if is_cut_off(line.text)]:
        warn_of_lines(cut_off, len(lines), "have no </think> and are more than a run of moves: they count as cut off")
    if bare := [
        lines[number]
        for number, own in zip(numbers, moves, strict=True)
        if not own and not is_cut_off(lines[number].text)
    ]:
        warn_of_lines(bare, len(lines), "have no move that is spelled as <|up|> or <up>, and so no answer")
    verdicts, fewest_moves = judge_tables(tables, moves)
    return summarise_verdicts(verdicts, np.array(list(map(len, moves))), fewest_moves)


def _moves(line: AnswerLine) -> Sequence[int]:
    with about(line.place):
        return response_moves(line.text)
