"""How many bytes a walk takes as text, worked out on the host before anything is compiled."""

from typing import NamedTuple

import numpy as np

from maze_jax.config.families import Family
from maze_jax.models.tokens import ACTION_TOKENS, PAD, digits_of_pairs
from maze_jax.world.answers.base import AnswerFormat
from maze_jax.world.data.walks import Walk

_ACTION_LINES = (ACTION_TOKENS != PAD).sum(1) + 1


class TextLengths(NamedTuple):
    """For each walk: the bytes of its MAP block, of its START block and of all that follows, and its actions."""

    map: np.ndarray
    start: np.ndarray
    steps: np.ndarray
    actions: np.ndarray


def of_walks(walks: Walk, answers: AnswerFormat) -> TextLengths:
    size, actions = np.asarray(walks.maze.size), np.asarray(walks.length)
    action_lines = np.sum(_ACTION_LINES[np.asarray(walks.actions)] * walks.active, 1)
    return TextLengths(*_openings(size), action_lines + answers.text_bytes(walks), actions)


def longest(family: Family, answers: AnswerFormat) -> TextLengths:
    size, actions = np.array([(family.rows, family.columns)]), np.array([family.horizon])
    return TextLengths(*_openings(size), actions * _ACTION_LINES.max() + answers.max_text_bytes(size, actions), actions)


def _openings(size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    map_block = len("<MAP>\n</MAP>\n") + (2 * size[:, 0] + 1) * (4 * size[:, 1] + 2)
    return map_block, len("<START>\nboard: x\nstart: (, )\n</START>\n") + digits_of_pairs(size) + digits_of_pairs(
        size - 1
    )
