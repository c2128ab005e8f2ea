"""The two formats of an answer: the last position, or a sentence for each action."""

from maze_jax.world.answers.base import AnswerFormat
from maze_jax.world.answers.position import ForeignFormat, PositionFormat
from maze_jax.world.answers.sentence import SentenceFormat
from maze_jax.world.data.records import Record

__all__ = ["FOREIGN", "POSITION", "SENTENCE", "AnswerFormat", "format_for", "format_of"]
POSITION: AnswerFormat = PositionFormat()
SENTENCE: AnswerFormat = SentenceFormat()
FOREIGN: AnswerFormat = ForeignFormat()


def format_for(task: str, *, foreign: bool = False) -> AnswerFormat:
    return FOREIGN if foreign else SENTENCE if task == "text" else POSITION


def format_of(record: Record) -> AnswerFormat:
    return SENTENCE if record.is_trace else POSITION
