"""What a model sees, as bytes made on the device.

Shapes: T actions, A answers (one for a position, T for a trace), N bytes of an answer, L bytes of text.
A piece of text is a row of tokens with PAD anywhere in it; joining pieces squeezes the PAD out.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from maze_jax.nn.sequences import digits, squeeze
from maze_jax.text.map_text import PLAYER, SPACE, UNSEEN
from maze_jax.text.maps import drawn_area
from maze_jax.text.sentences import SENTENCES, action_text, position_text, sentence_text

PAD = 256
STATE_TOKEN = 257
VOCABULARY = 257
NEWLINE = ord("\n")
POSITION_PROMPT = "<POS>"


def to_tokens(texts: Sequence[str], width: int = 0) -> np.ndarray:
    """Texts as rows of bytes, padded on the right."""
    encoded = [text.encode("latin-1") for text in texts]
    rows = np.full((len(texts), max(width, *map(len, encoded))), PAD, np.int32)
    for row, text in zip(rows, encoded, strict=True):
        row[: len(text)] = list(text)
    return rows


ACTION_TOKENS = to_tokens([action_text(action) for action in range(4)])
SENTENCE_TOKENS = to_tokens([*map(sentence_text, range(len(SENTENCES))), ""])  # ABSENT is the last row.
SENTENCE_BYTES = SENTENCE_TOKENS.shape[1]


class Example(struct.PyTreeNode):
    """One question to a model, and its answers. It holds text and actions, never the `Maze`.

    Attributes:
        characters: uint8 [2H+1, 4W+1], the map, with spaces beyond the board. Where the model must do without
            the map, everything but the corners and the player is `?`.
        size, start: int32 [2], as the START block gives them.
        has_map: whether the text opens with the MAP block, or else with the START block.
        actions: int32 [T], of which the first `length` count.
        answers: int32 [A, N], each whole answer with its tags, padded with PAD. An unused row is all PAD.
        position: int32 [2], the answer to a position question as numbers. After a win it is off the board.
        is_trace: whether each action has an answer.
        answer_bytes: a bound on the bytes of all answers together.
    """

    characters: jax.Array
    size: jax.Array
    start: jax.Array
    has_map: jax.Array
    actions: jax.Array
    length: jax.Array
    answers: jax.Array
    position: jax.Array
    is_trace: bool = struct.field(pytree_node=False)
    answer_bytes: int = struct.field(pytree_node=False)

    @property
    def active(self) -> jax.Array:
        """Marks the actions that are not padding."""
        return jnp.arange(self.actions.shape[-1]) < jnp.asarray(self.length)[..., None]

    @property
    def last_answer(self) -> jax.Array:
        return self.length - 1 if self.is_trace else jnp.zeros_like(self.length)

    @property
    def last_cell(self) -> jax.Array:
        """The position or, after a win, the cell with the exit."""
        return jnp.clip(self.position, 0, self.size - 1)

    def without_answers(self) -> "Example":
        """The question alone."""
        return self.replace(position=jnp.zeros_like(self.position), answers=jnp.full_like(self.answers, PAD))

    @property
    def canvas(self) -> tuple[int, int]:
        return self.characters.shape[-2] // 2, self.characters.shape[-1] // 4


class Transcript(NamedTuple):
    """An example as one text.

    Attributes:
        tokens: int32 [L].
        action_ends: int32 [T], the index of the last byte of each `</ACT>`; L for a padding action.
        answer_starts: int32 [A], the index of each answer's first byte.
    """

    tokens: jax.Array
    action_ends: jax.Array
    answer_starts: jax.Array

    @property
    def coordinates(self) -> jax.Array:
        """Each byte's line and column [L, 2]. A newline opens its line, and so shares one with the answer after it."""
        index, is_newline = jnp.arange(len(self.tokens), dtype=jnp.int32), self.tokens == NEWLINE
        lines = jnp.cumsum(is_newline, dtype=jnp.int32)
        return jnp.stack([lines, index - jax.lax.cummax(jnp.where(is_newline, index, 0))], -1)


def transcribe(example: Example, limit: int, *, with_map: bool, state_tokens: int = 0) -> Transcript:
    """The opening block, then a line for each action and each answer, in at most `limit` tokens.

    Without `with_map`, a model that takes the map some other way gets no MAP block.
    """
    steps = len(example.actions)
    opening = [jnp.where(example.has_map, _map_block(example), PAD)] if with_map else []
    if example.is_trace:
        opening.append(jnp.where(example.has_map, PAD, _start_block(example)))
    newlines = jnp.full((steps, 1), NEWLINE)
    columns = [
        jnp.asarray(ACTION_TOKENS)[example.actions],
        jnp.full((steps, state_tokens), STATE_TOKEN),
        newlines,
    ]
    if example.is_trace:
        columns += [example.answers, newlines]
    lines = jnp.where(example.active[:, None], jnp.concatenate(columns, 1), PAD)
    padded = jnp.concatenate([*opening, lines.ravel(), *([] if example.is_trace else example.answers)])

    bound = len(padded) - example.answers.size + example.answer_bytes
    tokens, places = squeeze(padded, min(bound, len(padded), limit), PAD)
    first = sum(map(len, opening))
    places = places[first : first + lines.size].reshape(lines.shape)
    action_ends = jnp.where(example.active, places[:, ACTION_TOKENS.shape[1] - 1], len(tokens))
    answer_starts = places[:, ACTION_TOKENS.shape[1] + state_tokens] + 1
    return Transcript(tokens, action_ends, answer_starts if example.is_trace else answer_starts[-1:])


def position_tokens(position: jax.Array, canvas: tuple[int, int], *, may_leave: bool = False) -> jax.Array:
    """With `may_leave`, there is a byte more, for a cell just off the board: a minus sign, or a further digit."""

    def number(axis: int) -> jax.Array:
        if not may_leave:
            return _digits(position[axis], canvas[axis] - 1)
        sign = jnp.where(position[axis, None] < 0, ord("-"), PAD)
        return _join(sign, _digits(jnp.abs(position[axis]), canvas[axis]))

    padded = _join(POSITION_PROMPT + "(", number(0), ", ", number(1), ")</POS>")
    return squeeze(padded, len(position_text((canvas[0] - 1, canvas[1] - 1))) + may_leave, PAD)[0]


def hide_map(characters: jax.Array, size: jax.Array) -> jax.Array:
    """Leaves what the START block tells: the extent of the board, and the player."""
    known = (characters == ord("+")) | (characters == ord(PLAYER))
    return jnp.where(known, characters, jnp.where(drawn_area(size, characters.shape), ord(UNSEEN), SPACE))


def cut_after(tokens: jax.Array, tag: str) -> jax.Array:
    """Replaces all that follows the first `tag` with PAD."""
    ends = np.arange(len(tokens))
    windows = jnp.pad(tokens, (len(tag) - 1, 0))[ends[:, None] + np.arange(len(tag))]
    closes = jnp.all(windows == to_tokens([tag]), 1)
    return jnp.where(jnp.cumsum(closes) - closes > 0, PAD, tokens)


def answer_text(tokens: Iterable[int]) -> str:
    """Decoded tokens up to the first closing tag, each byte as one character."""
    text = "".join(map(chr, tokens)).split(chr(PAD))[0]
    ends = [text.index(tag) + len(tag) for tag in ("</POS>", "</TXT>") if tag in text]
    return text[: min(ends, default=len(text))]


def _map_block(example: Example) -> jax.Array:
    drawn = drawn_area(example.size, example.characters.shape)
    characters = jnp.where(drawn, example.characters.astype(jnp.int32), PAD)
    lines = jnp.concatenate([characters, jnp.where(drawn[:, :1], NEWLINE, PAD)], 1)
    return _join("<MAP>\n", lines.ravel(), "</MAP>\n")


def _start_block(example: Example) -> jax.Array:
    rows, columns, row, column = (_digits(n, max(example.canvas)) for n in (*example.size, *example.start))
    return _join("<START>\nboard: ", rows, "x", columns, "\nstart: (", row, ", ", column, ")\n</START>\n")


def _join(*pieces: str | jax.Array) -> jax.Array:
    return jnp.concatenate([to_tokens([piece])[0] if isinstance(piece, str) else piece for piece in pieces])


def _digits(number: jax.Array, largest: int) -> jax.Array:
    return digits(number, largest, ord("0"), PAD)


def digits_of_pairs(pairs_N2: np.ndarray) -> np.ndarray:
    """How many digits each pair of numbers below 1,000 has in all."""
    return np.sum(1 + (pairs_N2 >= 10) + (pairs_N2 >= 100), 1)
