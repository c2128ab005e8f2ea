"""Actions, positions and the game's sentences, as text and as numbers. NOTICE credits the wording."""

import operator
from collections.abc import Iterable, Mapping, Sequence, Set

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.config.families import MAX_ACTIONS
from maze_jax.env.cells import ACTION_WORDS, Action
from maze_jax.env.rules import CLASSIC_KINDS, Drift, Event, EventKind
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
_SWEPT = " The current swept you {}."
_CARRIES = " The current carries you {}."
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
SIGHTS = {
    EventKind.SEES_EMPTY: "an empty tile",
    EventKind.SEES_WALL: "a wall",
    EventKind.SEES_MONOLITH: "the monolith",
    EventKind.SEES_EXIT: "the exit",
    EventKind.SEES_KEY: "a key",
    EventKind.SEES_CHEST: "a chest",
    EventKind.SEES_EXIT_KEY: "an exit key",
    EventKind.SEES_RIVER_SOURCE: "a river source",
    EventKind.SEES_RIVER: "a river",
    EventKind.SEES_MOUTH: "a river mouth",
    EventKind.SEES_PIT: "a pit",
    EventKind.SEES_BOAT: "a boat",
    EventKind.SEES_GRENADES: "grenades",
}
# No record has these, so they have no place in `SENTENCES`, which stored models predict by number.
_GEAR_WORDING = {
    EventKind.BOAT: "You went {} and found a boat.",
    EventKind.GRENADES: "You went {} and stepped on a tile with grenades. You found grenades ({grenades}).",
    EventKind.NO_GRENADES: "You have no grenades.",
    EventKind.BOMB_MONOLITH: "The monolith is too strong to blast.",
    EventKind.BOMB_NO_WALL: "There is no wall here.",
    EventKind.BOMB_WALL: "You blasted the wall.",
    EventKind.NO_CHARGES: "Your flashlight is out of charges.",
    **{kind: f"You shine the flashlight {{}} and see {sight}." for kind, sight in SIGHTS.items()},
}
# Every event that has a sentence, as its kind and drift.
EVENTS = tuple(
    (kind, drift) for kind in _WORDING | _GEAR_WORDING for drift in (Drift if kind in _CLAUSES else [Drift.NONE])
)


def event_text(action: int, kind: int, drift: int, grenades: int = 0) -> str:
    """Returns the game's sentence for an index into `ALL_ACTIONS` and its event. `grenades` is the pack's count."""
    kind = EventKind(kind)
    wording = _WORDING.get(kind) or _GEAR_WORDING[kind]
    sentence = wording.format(ACTION_WORDS[action % len(Action)], grenades=grenades)
    if drift:
        sentence += _CLAUSES[kind].format(_DISTANCES[Drift(drift)])
    return sentence


def _number_sentences() -> tuple[dict[str, int], np.ndarray]:
    numbers: dict[str, int] = {}
    table = np.full((len(Action), CLASSIC_KINDS, len(Drift)), ABSENT, np.int16)
    for action in Action:
        for kind, drift in EVENTS:
            if kind in _WORDING:
                table[action, kind, drift] = numbers.setdefault(event_text(action, kind, drift), len(numbers))
    return numbers, table


_NUMBERS, _NUMBER_OF_EVENT = _number_sentences()
SENTENCES = tuple(_NUMBERS)
WIN_SENTENCE = _NUMBERS[_WORDING[EventKind.WIN]]


def sentence_for(action: jax.Array, event: Event) -> jax.Array:
    """Returns an index into `SENTENCES`, or `ABSENT` after the win."""
    return jnp.asarray(_NUMBER_OF_EVENT)[action, event.kind, event.drift]


def sentence_number(text: str) -> int:
    """Returns a sentence's index into `SENTENCES`, or `UNKNOWN`. Spacing and curly apostrophes are repaired."""
    if text not in _NUMBERS:
        text = " ".join(text.replace("\u2019", "'").split())
    return _NUMBERS.get(text, UNKNOWN)


def position_text(position: Iterable[int]) -> str:
    return "<POS>({}, {})</POS>".format(*position)


def sentence_text(number: int) -> str:
    return f"<TXT>{SENTENCES[number]}</TXT>"


def action_text(action: int) -> str:
    return f"<ACT>{ACTION_WORDS[action]}</ACT>"


def parse_actions(words: Sequence[str]) -> bytes:
    """Returns one byte for each action of a list of words, or of one string that parts them by commas or spaces."""
    if isinstance(words, str):
        words = words.replace(",", " ").split()
    if not 1 <= len(words) <= MAX_ACTIONS:
        raise InputError(f"the record has {len(words):,} actions, but must have 1 to {MAX_ACTIONS:,}")
    unknown = next((word for word in words if word.lower() not in _ACTIONS), None)
    if unknown is not None:
        raise InputError(f"unknown action {unknown[:30]!r}; the actions are {', '.join(ACTION_WORDS)}")
    return bytes(_ACTIONS[word.lower()] for word in words)


def as_action_bytes(actions: Iterable[str | int]) -> bytes:
    """Returns one byte for each action that a program passes, as words, `Action`s or their numbers."""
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
