"""The interface of a player, and the two simplest players."""

import random
import sys
from typing import Protocol

from maze_jax.aliases import Json
from maze_jax.game.description import RULES, blank_map, opening_lines


class Player(Protocol):
    """Anything that plays the game. docs/game.md describes the messages, and the optional members."""

    def begin(self, start: Json) -> str:
        """Starts a new game, and returns its first action."""

    def act(self, reply: Json) -> str:
        """Hears what the last action came to, and returns the next one."""


class GaveUp(Exception):
    """The player resigns this game."""


class InputEnded(Exception):
    """The person has left, so neither this game nor a later one can be played."""


class RandomPlayer:
    """Chooses uniformly among the listed actions."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._actions: list[str] = []

    def reseed(self, seed: int) -> None:
        self._random.seed(seed)

    def begin(self, start: Json) -> str:
        self._actions = list(start["actions"])
        return self._random.choice(self._actions)

    def act(self, reply: Json) -> str:
        return self._random.choice(self._actions)


class HumanPlayer:
    """A person at the terminal. The game is told on standard error, since standard output is for results."""

    def __init__(self) -> None:
        self._actions: list[str] = []
        self._knows_rules = False

    def begin(self, start: Json) -> str:
        if not self._knows_rules:
            self.tell(RULES)
            self._knows_rules = True
        self._actions = list(start["actions"])
        self.tell("\nA new game begins.")
        self.tell(blank_map(start["task_meta"]))
        self.tell("\n".join(opening_lines(start)))
        self.tell(f"Inventory: {_carried(start['inventory'])}")
        return self._ask()

    def act(self, reply: Json) -> str:
        self.tell(f"{reply['text']} [{_carried(reply['inventory'])}]")
        return self._ask()

    def tell(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def _ask(self) -> str:
        """Asks until it gets an action, so that slips of the finger never lose a game."""
        while True:
            print("> ", end="", file=sys.stderr, flush=True)
            line = sys.stdin.readline()
            if not line:
                raise InputEnded
            word = "_".join(line.lstrip("\ufeff").lower().split())
            if word in self._actions:
                return word
            if word == "quit":
                raise GaveUp
            if word:
                self.tell(f"Type one of {', '.join(self._actions)}; or quit, to give this game up.")


def _carried(inventory: Json) -> str:
    items = []
    for name, held in inventory.items():
        if not isinstance(held, bool):
            items.append(f"{name}: {held}")
        elif held:
            items.append(name.replace("_", " "))
    return ", ".join(items) or "nothing"
