"""Scoring positions or sentences that another program has predicted."""

from collections.abc import Callable

from maze_jax.errors import InputError
from maze_jax.reporting.reports import GIVEN
from maze_jax.scoring.predictions import AnswerLine, check_pairing, warn_of_lines
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.scores.metrics import score_answers, summarise_answers
from maze_jax.world.scores.mistakes import wrong_records
from maze_jax.world.scores.world_scores import WorldScores


def score_walk_answers(lines: list[AnswerLine], dataset: WalkDataset, *, mistakes: bool) -> WorldScores:
    """Scores one line of predictions for each record, in order."""
    check_pairing(lines, list(map(dataset.source, range(len(dataset)))))
    dataset.warn_of_wrong_labels()
    if not any(dataset.answers.tag in line.text for line in lines):
        raise InputError(
            f"{lines[0].place}: no prediction has the tag {dataset.answers.tag}; give whole answers, as in the targets"
        )
    answers = [dataset.answers.split(line.text) for line in lines]
    truths = dataset.answers.texts(dataset.walks)
    _warn_of_spelling(lines, answers, truths, dataset.answers.is_well_formed)
    correct = score_answers(answers, truths)
    wrong = wrong_records(dataset, correct, lambda rows: [answers[row] for row in rows]) if mistakes else None
    return summarise_answers(dataset, correct).replace(split=GIVEN, mistakes=wrong)


def _warn_of_spelling(
    lines: list[AnswerLine], answers: list[list[str]], truths: list[list[str]], is_known: Callable[[str], bool]
) -> None:
    """Warns of predictions that count as wrong for their form alone."""
    misspelt = []
    short = []
    example = ""
    for line, predicted, truth in zip(lines, answers, truths, strict=True):
        for text, true in zip(predicted, truth, strict=False):
            if not is_known(text):
                misspelt.append(line)
                example = example or f"{text[:80]!r}, for {true!r}"
                break
        if len(predicted) < len(truth):
            short.append(line)
    if misspelt:
        warn_of_lines(misspelt, len(lines), f"are not spelled as the targets are, and count as wrong: {example}")
    if short:
        problem = "have fewer lines than the trace has actions; the rest count as wrong (see --depth)"
        warn_of_lines(short, len(lines), problem)
