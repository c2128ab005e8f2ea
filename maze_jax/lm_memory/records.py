"""Position records that may carry a `question`."""

from collections.abc import Sequence

from maze_jax.errors import InputError
from maze_jax.io.reader import Fields, Objects, Source, objects, parse_each, text_field
from maze_jax.world.data.dataset import WalkDataset, make_dataset
from maze_jax.world.task import WorldTask

MAX_QUESTION_CHARACTERS = 1000


class Walks(WorldTask):
    """The walks of a run that asks its own questions."""

    def read_objects(self, sources: Sequence[Source]) -> Objects:
        def without_question(fields: Fields) -> Fields:
            if _question_in(fields):
                raise InputError("it has a question, which only predict takes; training and eval ask their own")
            return fields

        return parse_each(objects(sources), without_question)

    def with_questions(self, sources: Sequence[Source]) -> tuple[WalkDataset, list[str | None]]:
        """Returns the records, whose targets may be absent, and the question of each that has one."""
        questions: list[str | None] = []

        def noting_question(fields: Fields) -> Fields:
            questions.append(_question_in(fields))
            return fields

        found = parse_each(objects(sources), noting_question)
        predictor = self.predictor
        return make_dataset(found, predictor.answers, needs_targets=False, check=predictor.check_dataset), questions


def _question_in(fields: Fields) -> str | None:
    """Returns a record's question on one line, or None. A table gives a missing one as null or as an empty text."""
    keys = [key for key, value in fields.items() if str(key).strip().lower() == "question" and value is not None]
    if len(keys) > 1:
        raise InputError(f"it has two questions, as {keys[0]!r} and {keys[1]!r}")
    text = text_field(fields, keys[0]) if keys else ""
    if len(text) > MAX_QUESTION_CHARACTERS:
        raise InputError(f"the question has {len(text):,} characters, above the limit of {MAX_QUESTION_CHARACTERS:,}")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError("the question has half of a Unicode surrogate pair")
    return " ".join(text.split()) or None
