"""How many bytes a walk takes as text, worked out on the host before anything is compiled."""

from typing import NamedTuple

import numpy as np

from maze_jax.config.families import Family
from maze_jax.models.tokens import ACTION_TOKENS, PAD, digits_of_pairs
from maze_jax.world.answers import AnswerFormat
from maze_jax.world.data.walks import Walk

_ACTION_LINES = (ACTION_TOKENS != PAD).sum(1) + 1


class TextLengths(NamedTuple):
    """For each walk: the bytes of its MAP block, of its START block and of all that follows, and its actions."""

    map: np.ndarray
    start: np.ndarray
    steps: np.ndarray
    actions: np.ndarray


def of_walks(walks: Walk, answers: AnswerFormat) -> TextLengths:
    """Returns the lengths of these walks' texts."""
    action_bytes = np.sum(_ACTION_LINES[np.asarray(walks.actions)] * walks.active, 1)
    return _lengths(np.asarray(walks.maze.size), action_bytes + answers.text_bytes(walks), np.asarray(walks.length))


def longest(family: Family, answers: AnswerFormat) -> TextLengths:
    """Returns, as one row, the lengths of the longest text that a walk of the family can have."""
    size = np.array([(family.rows, family.columns)])
    actions = np.array([family.horizon])
    return _lengths(size, actions * _ACTION_LINES.max() + answers.max_text_bytes(size, actions), actions)


def _lengths(size: np.ndarray, steps: np.ndarray, actions: np.ndarray) -> TextLengths:
    rows, columns = size.T
    map_block = len("<MAP>\n</MAP>\n") + (2 * rows + 1) * (4 * columns + 2)
    start_digits = digits_of_pairs(size) + digits_of_pairs(size - 1)
    start_block = len("<START>\nboard: x\nstart: (, )\n</START>\n") + start_digits
    return TextLengths(map_block, start_block, steps, actions)
