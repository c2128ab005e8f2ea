"""How many tokens the rows of a training step must hold, which has to be known before compiling."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maze_jax.config.lm_memory import LmMemoryConfig, QuestionDataConfig
from maze_jax.env.cells import MOVES
from maze_jax.lm_memory.prompts import Prompt, Prompter
from maze_jax.lm_memory.questions import SIGHTS, Facts, Question
from maze_jax.lm_memory.wordings import training_wordings
from maze_jax.world.data.walks import Shape, Walk, map_texts

_MAP_SLACK = 4  # Tokens, for a map that splits into more than any of the sample.


class Widths(NamedTuple):
    """The tokens of each bucket's prompts, and of the longest answer."""

    prompts: list[int]
    answer: int


def widths_for(config: LmMemoryConfig, prompter: Prompter, shapes: Sequence[Shape], sample: Walk | None) -> Widths:
    """Returns the widths for these buckets.

    Where the prompts hold the map, a `sample` of walks shows how long it is.
    """
    data = config.data
    ways = range(len(MOVES))
    wordings = training_wordings(varied=data.varied_wordings)
    questions = (Question(kind, wording, way) for kind in data.questions for wording in wordings[kind] for way in ways)
    texts = sorted({question.text for question in questions})
    longest = texts[prompter.lengths([Prompt("", (), text) for text in texts]).argmax()]

    def width_of(shape: Shape) -> int:
        walks = [[way] * shape.actions for way in ways] if config.model.lists_moves else [None]
        return prompter.lengths([Prompt("", actions, longest) for actions in walks]).max()

    prompts = list(map(width_of, shapes))
    if sample is not None:
        prompts = list(np.add(prompts, _map_widths(prompter, shapes, sample)))
    return Widths(list(map(int, prompts)), prompter.answer_width(_every_answer(data, shapes)))


def _map_widths(prompter: Prompter, shapes: Sequence[Shape], sample: Walk) -> list[int]:
    lengths = prompter.lengths([Prompt(text, (), "") for text in ("", *map_texts(sample))])
    added = lengths[1:] - lengths[0] + _MAP_SLACK
    sizes = np.asarray(sample.maze.size)
    return [max(added[np.all(sizes <= shape[:2], 1)], default=added.max()) for shape in shapes]


def _every_answer(data: QuestionDataConfig, shapes: Sequence[Shape]) -> list[str]:
    rows, columns, _, may_win = np.max(shapes, 0).tolist()
    cells = itertools.product(range(-may_win, rows + may_win), range(-may_win, columns + may_win))
    facts = [Facts(np.array(cell), np.zeros(len(MOVES), int)) for cell in cells]
    facts += [Facts(facts[0].position, np.full(len(MOVES), sight)) for sight in range(len(SIGHTS))]
    return list({Question(kind, "").answer(each, tagged=data.tagged) for kind in data.questions for each in facts})
