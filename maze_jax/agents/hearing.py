"""What the game tells a player, as numbers. A number says which sentence or item it is, and nothing of its meaning."""

import re
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Json, Tree
from maze_jax.env.cells import ALL_ACTIONS
from maze_jax.errors import InputError
from maze_jax.text.sentences import EVENTS, event_text

SENTENCE_COUNT = len(EVENTS)  # Sentences that differ only in their direction count as one.
ITEMS = ("key", "treasure", "exit_key", "boat", "grenades", "flashlight")
COUNTS = ("rivers", "pits_cycles", "pits_cycle_len")
UNLISTED = -1
CONTEXT_FEATURES = 3 * len(ITEMS) + 8 * len(COUNTS) + 2

_COUNT_IN_BRACKETS = re.compile(r"\([0-9]+\)")
_NUMBERS = {event_text(way, *event): number for number, event in enumerate(EVENTS) for way in range(4)}


class Context(NamedTuple):
    """What a player knows beside its notes, as int32 arrays.

    Attributes:
        size, start: [2], the board's rows and columns, and the first cell.
        counts: [3], the opening's `info`, in the order of `COUNTS`.
        inventory: [6], in the order of `ITEMS`. An item that the maze does not list is `UNLISTED`.
    """

    size: Tree
    start: Tree
    counts: Tree
    inventory: Tree


def opening_context(start: Json) -> Context:
    """Reads the message that begins a game."""
    board = start["task_meta"]["board"]
    cell = start["task_meta"]["start"]
    info = start.get("info") or {}
    return Context(
        size=np.array([board["n"], board["m"]], np.int32),
        start=np.array([cell["row"], cell["col"]], np.int32),
        counts=np.array([UNLISTED if info.get(name) is None else info[name] for name in COUNTS], np.int32),
        inventory=inventory_numbers(start["inventory"]),
    )


def context_features(context: Context) -> jax.Array:
    """Returns the inventory, the counts and the size as numbers for a network."""
    items = jax.nn.one_hot(jnp.minimum(context.inventory, 1) + 1, 3)
    counts = jax.nn.one_hot(jnp.minimum(context.counts, 7), 8)
    return jnp.concatenate([items.ravel(), counts.ravel(), context.size / 8])


def inventory_numbers(inventory: Json) -> np.ndarray:
    return np.array([inventory.get(item, UNLISTED) for item in ITEMS], np.int32)


def action_numbers(words: list[str]) -> np.ndarray:
    """Numbers the listed actions. A number modulo 4 is the direction that its word names."""
    return np.array([ALL_ACTIONS.index(word) for word in words], np.int32)


def sentence_number(text: str) -> int:
    # The inventory gives the number of grenades too.
    number = _NUMBERS.get(_COUNT_IN_BRACKETS.sub("(0)", " ".join(text.split())))
    if number is None:
        raise InputError(f"this player has never heard the sentence {text!r:.120}")
    return number
