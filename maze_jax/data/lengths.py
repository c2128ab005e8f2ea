"""How many bytes a walk takes as text, worked out on the host before anything is compiled."""

from typing import NamedTuple

import numpy as np

from maze_jax.config.families import Family
from maze_jax.data.walks import Walk, ends_outside
from maze_jax.formats.sentences import ABSENT
from maze_jax.formats.tokens import ACTION_TOKENS, PAD, SENTENCE_BYTES, SENTENCE_TOKENS

_ACTION_LINES = (ACTION_TOKENS != PAD).sum(1) + 1
_SENTENCES = (SENTENCE_TOKENS != PAD).sum(1)
_SENTENCES[ABSENT] = SENTENCE_BYTES  # The model will write its own, which may be this long.


class TextLengths(NamedTuple):
    """For each walk: the bytes of its MAP block, of its START block and of all that follows, and its actions."""

    map: np.ndarray
    start: np.ndarray
    steps: np.ndarray
    actions: np.ndarray


def sentence_bytes(walks: Walk) -> np.ndarray:
    return np.sum(_SENTENCES[np.asarray(walks.sentences)] * _active(walks), 1)


def of_walks(walks: Walk, *, is_trace: bool) -> TextLengths:
    size, actions = np.asarray(walks.maze.size), np.asarray(walks.length)
    action_lines = np.sum(_ACTION_LINES[np.asarray(walks.actions)] * _active(walks), 1)
    answers = sentence_bytes(walks) + actions - 1 if is_trace else _position_bytes(size) + _wins(walks)
    return TextLengths(*_openings(size), action_lines + answers, actions)


def longest(family: Family, *, is_trace: bool) -> TextLengths:
    size, actions = np.array([(family.rows, family.columns)]), np.array([family.horizon])
    answers = actions * (SENTENCE_BYTES + 1) - 1 if is_trace else _position_bytes(size)
    return TextLengths(*_openings(size), actions * _ACTION_LINES.max() + answers, actions)


def _active(walks: Walk) -> np.ndarray:
    return np.arange(walks.actions.shape[1]) < np.asarray(walks.length)[:, None]


def _wins(walks: Walk) -> np.ndarray:
    """A cell beyond the exit may take a byte more. An absent target is (-1, -1)."""
    return ends_outside(walks) & np.any(np.asarray(walks.position) >= 0, 1)


def _digits(size: np.ndarray) -> np.ndarray:
    return np.sum(1 + (size >= 10) + (size >= 100), 1)


def _position_bytes(size: np.ndarray) -> np.ndarray:
    return len("<POS>(, )</POS>") + _digits(size - 1)


def _openings(size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    map_block = len("<MAP>\n</MAP>\n") + (2 * size[:, 0] + 1) * (4 * size[:, 1] + 2)
    return map_block, len("<START>\nboard: x\nstart: (, )\n</START>\n") + _digits(size) + _digits(size - 1)
