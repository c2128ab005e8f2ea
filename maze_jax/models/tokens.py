"""What a model sees, as bytes made on the device.

Shapes: T actions, A answers (one for a position, T for a trace), N bytes of an answer, L bytes of text.
A piece of text is a row of tokens with PAD anywhere in it; joining pieces squeezes the PAD out.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from maze_jax.nn.sequences import digits, squeeze
from maze_jax.text.map_text import PLAYER, SPACE, UNSEEN
from maze_jax.text.maps import drawn_area
from maze_jax.text.sentences import SENTENCES, action_text, sentence_text

PAD = 256
STATE_TOKEN = 257
VOCABULARY = 257
NEWLINE = ord("\n")
POSITION_PROMPT = "<POS>"


def to_tokens(texts: Sequence[str], width: int = 0) -> np.ndarray:
    """Returns texts as rows of bytes, padded on the right."""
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

    def check_shapes(self) -> None:
        """Asserts that this is one example, and not a batch."""
        rows, columns = self.canvas
        chex.assert_shape(self.characters, (2 * rows + 1, 4 * columns + 1))
        chex.assert_shape([self.size, self.start, self.position], (2,))
        chex.assert_rank([self.has_map, self.length], 0)
        chex.assert_rank(self.actions, 1)
        chex.assert_shape(self.answers, (len(self.actions) if self.is_trace else 1, None))

    @property
    def active(self) -> jax.Array:
        """Marks the actions that are not padding."""
        return jnp.arange(self.actions.shape[-1]) < jnp.asarray(self.length)[..., None]

    @property
    def last_answer(self) -> jax.Array:
        """The index of the answer to the last action."""
        return self.length - 1 if self.is_trace else jnp.zeros_like(self.length)

    @property
    def last_cell(self) -> jax.Array:
        """The position or, after a win, the cell with the exit."""
        return jnp.clip(self.position, 0, self.size - 1)

    def without_answers(self) -> "Example":
        """Returns the question alone, so that a model cannot see what it is asked for."""
        return self.replace(position=jnp.zeros_like(self.position), answers=jnp.full_like(self.answers, PAD))

    @property
    def canvas(self) -> tuple[int, int]:
        """The rows and the columns to which the board is padded."""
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
        index = jnp.arange(len(self.tokens), dtype=jnp.int32)
        is_newline = self.tokens == NEWLINE
        lines = jnp.cumsum(is_newline, dtype=jnp.int32)
        line_starts = jax.lax.cummax(jnp.where(is_newline, index, 0))
        return jnp.stack([lines, index - line_starts], -1)


def transcribe(example: Example, limit: int, *, with_map: bool, state_tokens: int = 0) -> Transcript:
    """Writes the opening block, then a line for each action and each answer, in at most `limit` tokens.

    Without `with_map` there is no MAP block, for a model that takes the map some other way.
    """
    example.check_shapes()
    # Both blocks are written, and the one that the example lacks is all PAD.
    opening = []
    if with_map:
        opening.append(jnp.where(example.has_map, _map_block(example), PAD))
    if example.is_trace:
        opening.append(jnp.where(example.has_map, PAD, _start_block(example)))

    # One row for each action.
    steps = len(example.actions)
    newlines = jnp.full((steps, 1), NEWLINE)
    columns = [jnp.asarray(ACTION_TOKENS)[example.actions], jnp.full((steps, state_tokens), STATE_TOKEN), newlines]
    if example.is_trace:
        columns += [example.answers, newlines]
    lines = jnp.where(example.active[:, None], jnp.concatenate(columns, 1), PAD)

    final_answer = [] if example.is_trace else [example.answers[0]]
    padded = jnp.concatenate([*opening, lines.ravel(), *final_answer])
    max_length = len(padded) - example.answers.size + example.answer_bytes
    tokens, places = squeeze(padded, min(max_length, len(padded), limit), PAD)

    # Where each token of the rows has come to lie.
    opening_length = sum(map(len, opening))
    places = places[opening_length : opening_length + lines.size].reshape(lines.shape)
    action_bytes = ACTION_TOKENS.shape[1]
    action_ends = jnp.where(example.active, places[:, action_bytes - 1], len(tokens))
    answer_starts = places[:, action_bytes + state_tokens] + 1
    return Transcript(tokens, action_ends, answer_starts if example.is_trace else answer_starts[-1:])


def position_tokens(position: jax.Array, canvas: tuple[int, int], *, may_leave: bool = False) -> jax.Array:
    """Returns the answer that names a cell, padded on the right to the length of the canvas's longest.

    With `may_leave` there is a byte more, for a cell just off the board: a minus sign, or a further digit.
    """
    chex.assert_shape(position, (2,))
    # The two halves of the text are looked up, in tables that begin at -1.
    heads = [f"{POSITION_PROMPT}({row}, " for row in range(-1, canvas[0] + 1)]
    tails = [f"{column})</POS>" for column in range(-1, canvas[1] + 1)]
    length = len(heads[-2]) + len(tails[-2]) + int(may_leave)
    head = jnp.asarray(to_tokens(heads, length))[position[0] + 1]
    tail = jnp.asarray(to_tokens(tails, length))[position[1] + 1]
    # Rolling the tail brings its padding under the head.
    return jnp.where(head != PAD, head, jnp.roll(tail, jnp.sum(head != PAD)))


def hide_map(characters: jax.Array, size: jax.Array) -> jax.Array:
    """Hides all but what the START block tells: the extent of the board, and the player."""
    known = (characters == ord("+")) | (characters == ord(PLAYER))
    hidden = jnp.where(drawn_area(size, characters.shape), ord(UNSEEN), SPACE)
    return jnp.where(known, characters, hidden)


def cut_after(tokens: jax.Array, tag: str) -> jax.Array:
    """Replaces all that follows the first `tag` with PAD."""
    ends = np.arange(len(tokens))
    windows = jnp.pad(tokens, (len(tag) - 1, 0))[ends[:, None] + np.arange(len(tag))]
    closes = jnp.all(windows == to_tokens([tag]), 1)
    return jnp.where(jnp.cumsum(closes) - closes > 0, PAD, tokens)


def answer_text(tokens: Iterable[int]) -> str:
    """Returns decoded tokens as text, up to the first closing tag. Each byte is one character."""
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
    """Returns how many digits each pair of numbers below 1,000 has in all."""
    return np.sum(1 + (pairs_N2 >= 10) + (pairs_N2 >= 100), 1)
