"""Walks as JSON Lines in the released formats, a whole batch at once.

A piece of text is a row of bytes for each walk, with zeros anywhere in it, which are squeezed out at the end.
"""

import json
from collections.abc import Iterable

import numpy as np

from maze_jax.text.map_text import MAX_SIDE
from maze_jax.text.sentences import ABSENT, SENTENCES, WIN_SENTENCE, action_text, sentence_text
from maze_jax.world.answers import AnswerFormat
from maze_jax.world.data.walks import Walk, draw_maps


def _table(texts: Iterable[str]) -> np.ndarray:
    """Returns a row of bytes for each text, escaped for a JSON string, and then an empty row."""
    rows = np.array([*(json.dumps(text)[1:-1] for text in texts), ""], "S")
    return rows.view(np.uint8).reshape(len(rows), -1)


_EMPTY_ROW = ABSENT
_NUMBERS = _table(map(str, range(-1, MAX_SIDE + 1)))  # A win may end at -1.
_ACTIONS = _table("\n" + action_text(action) for action in range(4))
_SENTENCES = _table("\n" + sentence_text(number) for number in range(len(SENTENCES)))
_NEWLINE = _table(["\n"])
_END = _table(["\n<END>Win</END>"])


def record_lines(walks: Walk, answers: AnswerFormat, drawn: np.ndarray | None = None) -> bytes:
    """Returns a line for each walk. `drawn` holds the maps' characters, if the device has drawn them already."""
    if drawn is None:
        drawn = np.asarray(draw_maps(walks.maze))
    map_block = "<MAP>", _map(walks, drawn), r"\n</MAP>"
    actions = _ACTIONS.take(np.where(walks.active, walks.actions, _EMPTY_ROW), 0)
    if not answers.is_trace:
        target = "<POS>(", *_pair(walks.position, ", "), ")</POS>"
        return _join('{"input":"', *map_block, actions, '","target":"', *target, '"}\n')

    maze = walks.maze
    start = r"\n<START>\nboard: ", *_pair(maze.size, "x"), r"\nstart: (", *_pair(maze.start, ", "), r")\n</START>"
    sentences = np.asarray(walks.sentences)
    steps = np.concatenate([actions, _SENTENCES.take(np.where(walks.active, sentences, _EMPTY_ROW), 0)], -1)
    last_sentence = sentences[np.arange(len(sentences)), np.asarray(walks.length) - 1]
    end = _END[np.where(last_sentence == WIN_SENTENCE, 0, _EMPTY_ROW)]
    return _join('{"trace":"', *map_block, *start, steps, end, '\\n"}\n')


def record_fields(walks: Walk, answers: AnswerFormat) -> list[dict[str, str]]:
    """Returns each walk as the JSON object that a file holds."""
    return list(map(json.loads, record_lines(walks, answers).splitlines()))


def _map(walks: Walk, characters: np.ndarray) -> np.ndarray:
    size = np.asarray(walks.maze.size)
    lines = np.concatenate([np.broadcast_to(_NEWLINE[0], (*characters.shape[:2], 2)), characters], -1)
    if np.any(size != walks.maze.canvas):  # Blank what lies beyond each board. The newline takes two bytes.
        lines *= np.arange(lines.shape[1])[:, None] <= 2 * size[:, :1, None]
        lines *= np.arange(-2, characters.shape[2]) <= 4 * size[:, 1:, None]
    return lines


def _pair(numbers_N2: object, separator: str) -> tuple[np.ndarray, str, np.ndarray]:
    first, second = _NUMBERS.take(np.asarray(numbers_N2).T + 1, 0)
    return first, separator, second


def _join(*pieces: str | np.ndarray) -> bytes:
    """Joins the pieces of each walk's line. A string is the same in every line."""
    count = next(len(piece) for piece in pieces if isinstance(piece, np.ndarray))
    columns = [
        np.broadcast_to(np.frombuffer(piece.encode(), np.uint8), (count, len(piece)))
        if isinstance(piece, str)
        else piece.reshape(count, -1)
        for piece in pieces
    ]
    return np.concatenate(columns, 1).tobytes().translate(None, b"\0")
