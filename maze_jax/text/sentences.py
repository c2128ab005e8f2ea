"""Actions, positions and the game's sentences, as text and as numbers. NOTICE credits the wording."""

import operator
from collections.abc import Iterable, Mapping, Sequence, Set

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.config.families import MAX_ACTIONS
from maze_jax.env.cells import ACTION_WORDS, Action
from maze_jax.env.rules import Drift, Event, EventKind
from maze_jax.errors import InputError

ABSENT = -1  # The record gives no sentence for this action.
UNKNOWN = -2  # The record gives one that the game never prints.

_ACTIONS = {word: number for number, word in enumerate(ACTION_WORDS)}
_WORDING = {
    EventKind.EMPTY: "You went {} and stepped on an empty tile.",
    EventKind.WALL: "You tried to go {}, but a wall blocks the way.",
    EventKind.MONOLITH: "You tried to go {}, but a monolith blocks the way.",
    EventKind.KEY: "You went {} and stepped on a tile with a key. You pick up the key.",
    EventKind.CHEST_LOCKED: "You went {} and stepped on a tile with a chest. But you don't have a key.",
    EventKind.CHEST_OPENED: (
        "You went {} and stepped on a tile with a chest. You open the chest with your key and take the treasure."
    ),
    EventKind.EXIT_KEY: "You went {} and stepped on a tile with an exit key. You pick up the exit key.",
    EventKind.NEEDS_TREASURE: "You went {} and found the exit, but you stay to find the treasure.",
    EventKind.NEEDS_EXIT_KEY: "You went {} and found the exit, but you need the exit key.",
    EventKind.WIN: "You leave the labyrinth with the treasure.",
    EventKind.RIVER_SOURCE: "You went {} and stepped at the river source.",
    EventKind.RIVER: "You went {} and stepped into the river.",
    EventKind.MOUTH: "You went {} and stepped at the river mouth.",
    EventKind.PIT: "You went {}, fell into a pit, and climbed out of another one.",
}
_SWEPT, _CARRIES = " The current swept you {}.", " The current carries you {}."
_CLAUSES = {
    EventKind.RIVER_SOURCE: _SWEPT,
    EventKind.RIVER: _SWEPT,
    EventKind.WALL: _CARRIES,
    EventKind.MONOLITH: _CARRIES,
}
_DISTANCES = {
    Drift.ONE_TO_MOUTH: "1 tile to the mouth",
    Drift.TWO: "2 tiles",
    Drift.TWO_TO_MOUTH: "2 tiles to the mouth",
}


def _number_sentences() -> tuple[dict[str, int], np.ndarray]:
    numbers: dict[str, int] = {}
    table = np.full((len(Action), len(EventKind), len(Drift)), ABSENT, np.int16)
    for action, word in enumerate(ACTION_WORDS):
        for kind, wording in _WORDING.items():
            for drift in Drift if kind in _CLAUSES else [Drift.NONE]:
                sentence = wording.format(word) + (_CLAUSES[kind].format(_DISTANCES[drift]) if drift else "")
                table[action, kind, drift] = numbers.setdefault(sentence, len(numbers))
    return numbers, table


_NUMBERS, _NUMBER_OF_EVENT = _number_sentences()
SENTENCES = tuple(_NUMBERS)
WIN_SENTENCE = _NUMBERS[_WORDING[EventKind.WIN]]


def sentence_for(action: jax.Array, event: Event) -> jax.Array:
    """An index into `SENTENCES`, or `ABSENT` after the win."""
    return jnp.asarray(_NUMBER_OF_EVENT)[action, event.kind, event.drift]


def sentence_number(text: str) -> int:
    return _NUMBERS[text] if text in _NUMBERS else _NUMBERS.get(" ".join(text.replace("\u2019", "'").split()), UNKNOWN)


def position_text(position: Iterable[int]) -> str:
    return "<POS>({}, {})</POS>".format(*position)


def sentence_text(number: int) -> str:
    return f"<TXT>{SENTENCES[number]}</TXT>"


def action_text(action: int) -> str:
    return f"<ACT>{ACTION_WORDS[action]}</ACT>"


def parse_actions(words: Sequence[str]) -> bytes:
    """A list of words, or one string that parts them by commas or spaces."""
    if isinstance(words, str):
        words = words.replace(",", " ").split()
    if not 1 <= len(words) <= MAX_ACTIONS:
        raise InputError(f"the record has {len(words):,} actions, but must have 1 to {MAX_ACTIONS:,}")
    if (unknown := next((word for word in words if word.lower() not in _ACTIONS), None)) is not None:
        raise InputError(f"unknown action {unknown[:30]!r}; the actions are {', '.join(ACTION_WORDS)}")
    return bytes(_ACTIONS[word.lower()] for word in words)


def as_action_bytes(actions: Iterable[str | int]) -> bytes:
    """From what a program passes: words, `Action`s or their numbers."""
    if not np.iterable(actions) or isinstance(actions, bytes | Mapping | Set):
        raise InputError(f"the actions must be a sequence, not a value of type {type(actions).__name__}")
    return parse_actions(actions if isinstance(actions, str) else list(map(_word, actions)))


def _word(action: str | int) -> str:
    if isinstance(action, str | bool):
        return str(action)
    try:
        return Action(operator.index(action)).name
    except (TypeError, ValueError):
        return str(action)  # For the parser to refuse.
