"""Reads the game's replies."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from maze_jax.game.filter import board as b

# The first phrase that a sentence contains decides, so longer phrases come before their parts.
SIDES = {
    "monolith": b.MONOLITH,
    "found the exit": b.EXIT,
    "see the exit": b.EXIT,
    "leave the labyrinth": b.EXIT,
    "blasted": b.BLOWN,
    "a wall": b.WALL,
    "no grenades": b.UNKNOWN,
    "out of charges": b.UNKNOWN,
}
KINDS = {
    "empty tile": b.EMPTY,
    "chest": b.CHEST,
    "an exit key": b.EXIT_KEY,
    "a key": b.KEY,
    "boat": b.BOAT,
    "with grenades": b.PACK,
    "see grenades": b.PACK,
    "a pit": b.PIT,
    "river source": b.SOURCE,
    "river mouth": b.MOUTH,
    "river": b.BODY,
}
DRIFTS = {
    "2 tiles to the mouth": (b.BODY, b.MOUTH),
    "1 tile to the mouth": (b.MOUTH,),
    "2 tiles": (b.BODY, b.BODY),
}


@dataclasses.dataclass(frozen=True)
class Inventory:
    """What the player holds.

    Attributes:
        taken: The kinds of object that it has picked up.
        pack_size: The most grenades that it has held, to which the pack's cell refills the stock.
    """

    taken: frozenset[int] = frozenset()
    charges: int = 0
    grenades: int = 0
    pack_size: int = 0

    def updated(self, reply: Mapping[str, Any]) -> "Inventory":
        """Returns the inventory after a reply or the opening."""
        items = reply["inventory"]
        names = {"key": b.KEY, "treasure": b.CHEST, "exit_key": b.EXIT_KEY, "boat": b.BOAT}
        taken = self.taken | {kind for name, kind in names.items() if items.get(name)}
        if "with grenades" in reply.get("text", ""):
            taken |= {b.PACK}
        grenades = items.get("grenades", 0)
        return Inventory(taken, items.get("flashlight", 0), grenades, max(grenades, self.pack_size))


@dataclasses.dataclass(frozen=True)
class Observation:
    """An action and what it showed.

    Attributes:
        verb: "move", "look" or "bomb".
        side: What lay in that direction.
        kind: What the cell behind that side holds, if it was entered or seen.
        drift: The kinds of the cells through which the current then carried the player.
        read_as_empty: The kinds of object whose cell would have read as empty.
    """

    verb: str
    direction: int
    side: int
    kind: int
    drift: tuple[int, ...]
    read_as_empty: frozenset[int]


def parse(action: str, text: str, before: Inventory, after: Inventory) -> Observation:
    """Returns what the sentence `text` and the change of inventory say of an action."""
    verb, _, direction = action.rpartition("_")
    side = next((code for phrase, code in SIDES.items() if phrase in text), b.OPEN)
    kind = next((code for phrase, code in KINDS.items() if phrase in text), b.UNKNOWN)
    drift = next((kinds for phrase, kinds in DRIFTS.items() if phrase in text), ())

    # The pack's cell reads as empty after the first visit, but gives itself away by refilling the stock.
    if after.grenades > before.grenades:
        kind = b.PACK
    read_as_empty = before.taken
    if before.grenades < before.pack_size:
        read_as_empty -= {b.PACK}
    if verb == "look":
        read_as_empty = frozenset()
    return Observation(verb or "move", b.DIRECTIONS.index(direction), side, kind, drift, read_as_empty)
