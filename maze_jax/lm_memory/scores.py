"""The scores of positions, as a world model has them, and of each kind of question."""

import collections
import dataclasses
import re
from collections.abc import Sequence

import jax
import msgspec
import numpy as np

from maze_jax.config.lm_memory import QuestionDataConfig
from maze_jax.errors import InputError
from maze_jax.lm_memory.answering import Answerer
from maze_jax.lm_memory.model import ExampleMetrics
from maze_jax.lm_memory.questions import WHERE, Question, facts_of, numbered
from maze_jax.lm_memory.wordings import training_wordings, wordings_of
from maze_jax.reporting.reports import Report, Section
from maze_jax.reporting.tables import Table, share
from maze_jax.scoring.intervals import mean_interval
from maze_jax.text.sentences import position_text
from maze_jax.training.objective import Weights
from maze_jax.trees import take
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.walks import Walk, ends_outside, in_chunks, walk_fingerprints, walk_layouts
from maze_jax.world.scores.metrics import summarise_answers
from maze_jax.world.scores.mistakes import wrong_records
from maze_jax.world.scores.world_scores import PositionScores

CELL = re.compile(r"(?:<POS>)?\((-?[0-9]+), (-?[0-9]+)\)(?:</POS>)?")
_facts_of = jax.jit(jax.vmap(facts_of))


class QuestionScores(Report, frozen=True, kw_only=True):
    """One kind of question, beside the share that its most frequent answer would get."""

    INTERVAL = "interval"

    records: int
    accuracy: float
    interval: list[float] | None
    most_frequent: str
    most_frequent_share: float


class AnswerScores(PositionScores, frozen=True, kw_only=True):
    """`by_question` has each kind, and in it the `seen` and the `unseen` wordings."""

    by_question: dict[str, dict[str, QuestionScores]] | None = None

    def blocks(self) -> list[Section]:
        rows = [
            [kind, name, f"{x.records:,}", share(x.accuracy, x.interval), x.most_frequent, share(x.most_frequent_share)]
            for kind, parts in (self.by_question or {}).items()
            for name, x in parts.items()
        ]
        header = ["Question", "Wordings", "Records", "Accuracy (95 % interval)", "Most frequent answer", "Its share"]
        return [*super().blocks(), Table(header, rows) if rows else None]


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """Scores answers on a dataset. With `other_maze`, each record's actions go with another maze of its size.

    `seen_R` marks the records whose layout the run, or the run of its memory, trained on.
    """

    answerer: Answerer
    weights: Weights
    dataset: WalkDataset
    tagged: bool
    seen_R: np.ndarray | None = None
    other_maze: bool = False

    def positions(self, mistakes: int = 0) -> AnswerScores:
        everyone = np.arange(len(self.dataset))
        metrics, _ = self._evaluate(everyone, [Question("where", WHERE)] * len(everyone))

        def predictions_for(rows: np.ndarray) -> list[list[str]]:
            return [
                [as_position(x)] for x in self.answerer.answer(self.weights, self._shown(rows), [WHERE] * len(rows))
            ]

        correct_R1 = np.asarray(metrics.correct)[:, None]
        scores = summarise_answers(self.dataset, correct_R1, seen_R=self.seen_R)
        wrong = wrong_records(self.dataset, correct_R1, predictions_for, mistakes) if mistakes else None
        return AnswerScores(**msgspec.structs.asdict(scores)).replace(loss=float(metrics.nll.mean()), mistakes=wrong)

    def questions(self, data: QuestionDataConfig, split: str) -> dict[str, dict[str, QuestionScores]]:
        """Scores questions.

        Each record gets each kind twice, about the same side: in a seen and in an unseen wording. Validation records
        have unseen wordings of their own, so that tuning never meets those of the test.
        """
        rows = np.flatnonzero(~ends_outside(self.dataset.walks))
        if not len(rows):
            raise InputError("--questions needs walks that end in the maze, but all of these win")
        wordings = {
            "seen": training_wordings(varied=data.varied_wordings),
            "unseen": wordings_of("valid" if split == "valid" else "test"),
        }
        groups = [(kind, name) for kind in dict.fromkeys(data.questions) for name in wordings]
        numbers = np.random.default_rng(0).integers(2**30, size=len(rows)).tolist()
        asked = [numbered(kind, wordings[name], number) for kind, name in groups for number in numbers]
        metrics, answers = self._evaluate(np.tile(rows, len(groups)), asked)
        scores: dict[str, dict[str, QuestionScores]] = {kind: {} for kind, _ in groups}
        layouts = walk_layouts(self.dataset.walks)[rows]
        for index, (kind, name) in enumerate(groups):
            group = slice(index * len(rows), (index + 1) * len(rows))
            accuracy = float(metrics.correct[group].mean())
            # Answers to one wording fail together, as do those in one layout. The wider interval holds.
            units = layouts, [question.wording for question in asked[group]]
            intervals = [mean_interval(metrics.correct[group], unit) for unit in units]
            answer, times = collections.Counter(answers[group]).most_common()[0]
            scores[kind][name] = QuestionScores(
                records=len(rows),
                accuracy=accuracy,
                interval=_widest(intervals),
                most_frequent=answer,
                most_frequent_share=times / len(rows),
            )
        return scores

    def _evaluate(self, rows: np.ndarray, questions: Sequence[Question]) -> tuple[ExampleMetrics, list[str]]:
        facts = in_chunks(_facts_of, self.dataset.walks)
        answers = [each.answer(take(facts, row), tagged=self.tagged) for row, each in zip(rows, questions, strict=True)]
        texts = [question.text for question in questions]
        return self.answerer.evaluate(self.weights, self._shown(rows), texts, answers), answers

    def _shown(self, rows: np.ndarray) -> WalkDataset:
        subset = self.dataset.subset(rows)
        if not self.other_maze:
            return subset
        mazes = take(self.dataset.walks.maze, _others(self.dataset.walks)[rows])
        return dataclasses.replace(subset, walks=subset.walks.replace(maze=mazes))


def _widest(intervals: Sequence[list[float] | None]) -> list[float] | None:
    known = [interval for interval in intervals if interval]
    if len(known) < len(intervals):
        return None
    lows, highs = zip(*known, strict=True)
    return [min(lows), max(highs)]


def _others(walks: Walk) -> np.ndarray:
    """Returns for each record one of its size that is on another map."""
    sizes_R2 = np.asarray(walks.maze.size)
    _, maps = np.unique([each.map for each in walk_fingerprints(walks)], return_inverse=True)
    others = np.arange(len(sizes_R2))
    for size in np.unique(sizes_R2, axis=0):
        rows = np.flatnonzero(np.all(sizes_R2 == size, 1))
        unlike_first = rows[maps[rows] != maps[rows[0]]]
        if not len(unlike_first):
            raise InputError("--other_maze needs two mazes of each size, but only one is {}x{}".format(*size))
        # Far apart, since neighbours in a file may share a layout.
        far = np.roll(rows, -(len(rows) // 2))
        spare = np.where(maps[rows] == maps[rows[0]], unlike_first[0], rows[0])
        others[rows] = np.where(maps[far] == maps[rows], spare, far)
    return others


def as_position(answer: str) -> str:
    """Returns an answer with the tags of a position record, if it names a cell."""
    cell = CELL.fullmatch(answer)
    return position_text(map(int, cell.groups())) if cell else answer
