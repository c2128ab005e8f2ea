"""The world that a set of records comes from, and what it offers beyond the records themselves.

Our game offers the most: it generates mazes, and its rules check labels and give baselines. Another simulator
(`config.data.foreign`) offers only its records, and traces without maps offer less again. Code that reads or scores
records asks their `Simulator`, and takes what it gets.
"""

from collections.abc import Sequence

import numpy as np

from maze_jax.errors import InputError
from maze_jax.io.reader import Fields, Place
from maze_jax.trees import stack, take
from maze_jax.world import replay
from maze_jax.world.answers import AnswerFormat, format_of
from maze_jax.world.data.records import Record, parse_foreign_record, parse_record
from maze_jax.world.data.stacking import parse_each_size, stack_drawings, stack_records
from maze_jax.world.data.walks import Shape, Walk


class Simulator:
    """A world whose rules we do not know. Its maps are kept as they are drawn, and its labels are trusted."""

    generates_mazes = False
    shows_layouts = True  # Whether a record tells which layout it is on.
    note: str | None = (
        "These records are another simulator's, so their labels are trusted. What needs our rules is left out: "
        "replaying the walks, the trivial predictors, the scores by event and certificates."
    )

    def parse(self, fields: Fields, answers: AnswerFormat, *, needs_map: bool) -> Record:
        """Returns the record in a JSON object, after checking its text."""
        return parse_foreign_record(fields)

    def check_maps(self, places: Sequence[Place], records: Sequence[Record]) -> None:
        """Refuses the first record whose map has no meaning in this world."""

    def stack(self, places: Sequence[Place], records: Sequence[Record], shape: Shape) -> Walk:
        """Returns the records as NumPy arrays, padded to `shape`."""
        return stack_drawings(records, shape)

    def require_rules(self, subject: str) -> None:
        """Refuses something that cannot be done without the world's rules."""
        raise InputError(f"{subject} needs our rules, but this run learned those of another simulator (data.foreign)")

    def mislabelled(self, walks: Walk, answers: AnswerFormat) -> np.ndarray:
        """Returns a mask of the walks whose answers are known to be wrong."""
        return np.zeros(len(walks.length), bool)

    def statistics(self, walks: Walk, answers: AnswerFormat) -> replay.WalkStatistics | None:
        """Returns what happens in each walk, if that is known."""
        return None

    def baselines(self, walks: Walk, answers: AnswerFormat) -> dict[str, np.ndarray]:
        """Returns, for each trivial predictor that the world has, a mask of the answers that it gets right."""
        return {}

    def fill_in(self, walks: Walk, answers: AnswerFormat) -> Walk:
        """Returns a batch of one walk with no answer left out, so that a model can read it."""
        return walks.replace(position=walks.maze.start)  # No frame of a model depends on a position's answer.


class MaplessTraces(Simulator):
    """Our game, as traces show it that tell only the board's size and the start."""

    shows_layouts = False
    note = (
        "These traces have no maps, so their sentences are trusted and their layouts are not known. "
        "An interval takes all traces with the same board and start as one layout."
    )


class MazeGame(Simulator):
    """Our own game."""

    generates_mazes = True
    note = None

    def parse(self, fields: Fields, answers: AnswerFormat, *, needs_map: bool) -> Record:
        record = parse_record(fields, needs_map=needs_map and answers.is_trace)
        if format_of(record) is not answers:
            raise InputError(f"this is {format_of(record).name}, but the task needs {answers.name}")
        return record

    def check_maps(self, places: Sequence[Place], records: Sequence[Record]) -> None:
        parse_each_size(places, records)

    def stack(self, places: Sequence[Place], records: Sequence[Record], shape: Shape) -> Walk:
        return stack_records(places, records, shape)

    def require_rules(self, subject: str) -> None:
        pass

    def mislabelled(self, walks: Walk, answers: AnswerFormat) -> np.ndarray:
        return replay.mislabelled(walks, replay.true_walks(walks, answers), answers)

    def statistics(self, walks: Walk, answers: AnswerFormat) -> replay.WalkStatistics:
        return replay.statistics_of(walks, answers)

    def baselines(self, walks: Walk, answers: AnswerFormat) -> dict[str, np.ndarray]:
        return replay.score_baselines(walks, answers)

    def fill_in(self, walks: Walk, answers: AnswerFormat) -> Walk:
        if answers.asked(walks).all():
            return walks
        return stack([answers.answered(take(walks, 0))])


MAZE_GAME = MazeGame()
MAPLESS_TRACES = MaplessTraces()
FOREIGN = Simulator()


def simulator_for(*, foreign: bool) -> Simulator:
    """Returns the world that `config.data.foreign`, or the flag `--foreign`, chooses."""
    return FOREIGN if foreign else MAZE_GAME
