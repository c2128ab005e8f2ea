"""A player of the hidden game that counts its own steps, and tries whatever it has tried least from where it is.

    maze-jax play --player=examples.wary_player:WaryPlayer

A current or a pit moves it to a cell that it cannot name. It then starts a new map, so it does well only on land.
"""

import collections
import random

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


class WaryPlayer:
    def __init__(self) -> None:
        self.random = random.Random(0)
        self.action = "up"  # The last one.
        self.cell = (0, 0)  # Counted from where the present map began.
        self.tries = collections.Counter[tuple]()

    def reseed(self, seed: int) -> None:
        """Optional. It makes each game independent of those before it, so a resumed evaluation ends the same."""
        self.random.seed(seed)

    def begin(self, start: dict) -> str:
        self.forget()
        return self.choose()

    def act(self, reply: dict) -> str:
        text = reply["text"]
        if "current" in text or "pit" in text:
            self.forget()
        elif "blocks the way" in text:
            self.tries[self.cell, self.action] += 1000
        elif "found the exit" not in text:
            down, right = MOVES[self.action]
            self.cell = (self.cell[0] + down, self.cell[1] + right)
        return self.choose()

    def forget(self) -> None:
        self.cell = (0, 0)
        self.tries.clear()

    def choose(self) -> str:
        self.action = min(MOVES, key=lambda move: (self.tries[self.cell, move], self.random.random()))
        self.tries[self.cell, self.action] += 1
        return self.action
