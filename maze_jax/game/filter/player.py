"""The player: a belief, a vote of its hypotheses, and guards against going round in circles."""

import collections
import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from maze_jax.game.filter import board as b
from maze_jax.game.filter.belief import Belief
from maze_jax.game.filter.information import information
from maze_jax.game.filter.observations import Inventory, parse
from maze_jax.game.filter.planner import Plan
from maze_jax.game.filter.routes import FAR

VOTERS = 12
# The most that one hypothesis can hold against an action, and what a nat of information is worth, in actions.
COSTS = {"max_regret": 3.0, "information": 2.0, "bump": 1.0}
# After so many returns to one state of knowledge the player follows a single hypothesis, and then moves at random.
RETURNS_TO_COMMIT = 1
RETURNS_TO_WANDER = 4


class FilterPlayer:
    """Plays the hidden game with its rules written in. It is deterministic.

    Attributes:
        belief: The hypotheses of the game in progress.
    """

    def begin(self, start: Mapping[str, Any]) -> str:
        """Starts a new game and returns the first action.

        Args:
            start: the game's opening, with `info`, `inventory` and `task_meta`.
        """
        self._board = b.Board(start)
        self.belief = Belief(self._board)
        self._inventory = Inventory().updated(start["inventory"])
        self._random = random.Random(0)
        self._returns: collections.Counter[int] = collections.Counter()
        self._committed_to: int | None = None
        self._action = self._choose()
        return self._action

    def act(self, reply: Mapping[str, Any]) -> str:
        """Takes in the reply to the last action, and returns the next.

        Args:
            reply: the game's reply, with `text` and `inventory`.
        """
        before = self._inventory
        self._inventory = before.updated(reply["inventory"])
        self.belief.update(parse(self._action, reply["text"], before, self._inventory))
        self._action = self._choose()
        return self._action

    def _choose(self) -> str:
        maps = self.belief.maps
        knowledge = hash((maps.side[..., 0].tobytes(), maps.successor[:, 0].tobytes(), self._inventory))
        state = hash((knowledge, int(maps.cell[0])))
        returns = self._returns[state]
        self._returns[state] += 1
        # Hypotheses that disagree can vote in a circle. One alone leads to something new, or is refuted.
        if returns >= RETURNS_TO_COMMIT:
            self._committed_to = knowledge
        if returns >= RETURNS_TO_WANDER and self._random.random() < 0.5:
            return self._random.choice(b.DIRECTIONS)

        action = self._vote(alone=self._committed_to == knowledge)
        if action is None:
            self.belief.recover()
            while not len(self.belief.maps):
                self.belief.recover()
            return self._random.choice(b.DIRECTIONS)
        return action

    def _vote(self, alone: bool) -> str | None:
        """Returns the action with the least expected regret, or None if no voter sees a way to win."""
        belief = self.belief
        voters, votes = self._voters(alone)
        plan = Plan(self._board, belief.maps.take(voters), self._inventory)
        costs = np.concatenate([plan.moves, plan.bombs])
        best = costs.min(0)
        hopeless = best > FAR / 2
        if hopeless.any():
            if not belief.discard(voters[hopeless]):
                return None
            return self._vote(alone)

        # An action that changes nothing wastes one step.
        regrets = np.where(costs > FAR / 2, COSTS["bump"], np.minimum(costs - best, COSTS["max_regret"]))
        regret = regrets @ votes
        regret[4:] += 0.5 * (plan.bombs > FAR / 2) @ votes
        if not alone and len(belief.maps) > 1:
            regret[:4] -= COSTS["information"] * information(self._board, belief.maps, belief.weights)
        # No voter wants an action that changes nothing for any of them.
        regret[(costs > FAR / 2).all(1)] += 0.5
        choice = int(regret.argmin())
        direction = b.DIRECTIONS[choice % 4]
        if choice >= 4:
            return f"bomb_{direction}"
        return f"look_{direction}" if plan.look_savings[choice] @ votes > 0 else direction

    def _voters(self, alone: bool) -> tuple[np.ndarray, np.ndarray]:
        """Returns an even sample of the hypotheses, and each one's share of the vote."""
        # Planning takes the square of the cells or more, so a large board has fewer voters.
        size = 1 if alone else max(1, min(VOTERS, VOTERS * 100**2 // self._board.cells**2))
        if size == 1:
            return np.zeros(1, int), np.ones(1)
        quantiles = (np.arange(size) + 0.5) / size
        voters, votes = np.unique(np.searchsorted(np.cumsum(self.belief.weights), quantiles), return_counts=True)
        return voters, votes / size
