"""Scoring positions or sentences that another program has predicted."""

from collections.abc import Callable

from maze_jax.errors import InputError
from maze_jax.reporting.reports import GIVEN
from maze_jax.scoring.predictions import AnswerLine, check_pairing, warn_of_lines
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.scores.metrics import score_answers, summarise_answers
from maze_jax.world.scores.mistakes import wrong_records
from maze_jax.world.scores.reports import WorldScores
from maze_jax.world.scores.statistics import warn_of_wrong_labels


def score_walk_answers(lines: list[AnswerLine], dataset: WalkDataset, *, mistakes: bool) -> WorldScores:
    check_pairing(lines, list(map(dataset.source, range(len(dataset)))))
    warn_of_wrong_labels(dataset)
    if not any(dataset.answers.tag in line.text for line in lines):
        raise InputError(
            f"{lines[0].place}: no prediction has the tag {dataset.answers.tag}; give whole answers, as in the targets"
        )
    answers, truths = [dataset.answers.split(line.text) for line in lines], dataset.answers.texts(dataset.walks)
    _warn_of_spelling(lines, answers, truths, dataset.answers.is_well_formed)
    correct = score_answers(answers, truths)
    wrong = wrong_records(dataset, correct, lambda rows: [answers[row] for row in rows]) if mistakes else None
    return summarise_answers(dataset, correct).replace(split=GIVEN, mistakes=wrong)


def _warn_of_spelling(
    lines: list[AnswerLine], answers: list[list[str]], truths: list[list[str]], is_known: Callable[[str], bool]
) -> None:
    rows = list(zip(lines, answers, truths, strict=True))
    odd = [
        (line, text, true)
        for line, own, truth in rows
        for text, true in zip(own, truth, strict=False)
        if not is_known(text)
    ]
    if odd:
        problem = f"are not spelled as the targets are, and count as wrong: {odd[0][1][:80]!r}, for {odd[0][2]!r}"
        warn_of_lines(list({line.place: line for line, _, _ in odd}.values()), len(lines), problem)
    if short := [line for line, own, truth in rows if len(own) < len(truth)]:
        warn_of_lines(
            short, len(lines), "have fewer lines than the trace has actions; the rest count as wrong (see --depth)"
        )
