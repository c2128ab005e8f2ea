"""Walks as JSON Lines in the released formats, a whole batch at once.

A piece of text is a row of bytes for each walk, with zeros anywhere in it, which are squeezed out at the end.
"""

import json
from collections.abc import Iterable

import numpy as np

from maze_jax.text.map_text import MAX_SIDE
from maze_jax.text.sentences import ABSENT, SENTENCES, WIN_SENTENCE, action_text, sentence_text
from maze_jax.world.answers.base import AnswerFormat
from maze_jax.world.data.walks import Walk, draw_maps


def _table(texts: Iterable[str]) -> np.ndarray:
    """The texts as they stand inside a JSON string, and last a row of nothing."""
    rows = np.array([*(json.dumps(text)[1:-1] for text in texts), ""], "S")
    return rows.view(np.uint8).reshape(len(rows), -1)


_EMPTY_ROW = ABSENT
_NUMBERS = _table(map(str, range(-1, MAX_SIDE + 1)))  # A win may end at -1.
_ACTIONS = _table("\n" + action_text(action) for action in range(4))
_SENTENCES = _table("\n" + sentence_text(number) for number in range(len(SENTENCES)))
_NEWLINE, _END = _table(["\n"]), _table(["\n<END>Win</END>"])


def record_lines(walks: Walk, answers: AnswerFormat, drawn: np.ndarray | None = None) -> bytes:
    """`drawn` holds the maps' characters, if the device has drawn them already."""
    map_block = "<MAP>", _map(walks, np.asarray(draw_maps(walks.maze)) if drawn is None else drawn), r"\n</MAP>"
    size, length, sentences = np.asarray(walks.maze.size), np.asarray(walks.length), np.asarray(walks.sentences)
    actions = _ACTIONS.take(np.where(walks.active, walks.actions, _EMPTY_ROW), 0)
    if not answers.is_trace:
        target = "<POS>(", *_pair(walks.position, ", "), ")</POS>"
        return _join('{"input":"', *map_block, actions, '","target":"', *target, '"}\n')
    start = r"\n<START>\nboard: ", *_pair(size, "x"), r"\nstart: (", *_pair(walks.maze.start, ", "), r")\n</START>"
    steps = np.concatenate([actions, _SENTENCES.take(np.where(walks.active, sentences, _EMPTY_ROW), 0)], -1)
    end = _END[np.where(sentences[np.arange(len(length)), length - 1] == WIN_SENTENCE, 0, _EMPTY_ROW)]
    return _join('{"trace":"', *map_block, *start, steps, end, '\\n"}\n')


def record_fields(walks: Walk, answers: AnswerFormat) -> list[dict[str, str]]:
    return list(map(json.loads, record_lines(walks, answers).splitlines()))


def _map(walks: Walk, characters: np.ndarray) -> np.ndarray:
    size = np.asarray(walks.maze.size)
    lines = np.concatenate([np.broadcast_to(_NEWLINE[0], (*characters.shape[:2], 2)), characters], -1)
    if np.any(size != walks.maze.canvas):
        lines *= np.arange(lines.shape[1])[:, None] <= 2 * size[:, :1, None]
        lines *= np.arange(-2, characters.shape[2]) <= 4 * size[:, 1:, None]
    return lines


def _pair(numbers_N2: object, separator: str) -> tuple[np.ndarray, str, np.ndarray]:
    first, second = _NUMBERS.take(np.asarray(numbers_N2).T + 1, 0)
    return first, separator, second


def _join(*pieces: str | np.ndarray) -> bytes:
    count = next(len(piece) for piece in pieces if isinstance(piece, np.ndarray))
    columns = [
        np.broadcast_to(np.frombuffer(piece.encode(), np.uint8), (count, len(piece)))
        if isinstance(piece, str)
        else piece.reshape(count, -1)
        for piece in pieces
    ]
    return np.concatenate(columns, 1).tobytes().translate(None, b"\0")
