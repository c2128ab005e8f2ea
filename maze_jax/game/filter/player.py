"""The player: a belief, a vote of its hypotheses, and guards against going round in circles."""

import collections
import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from maze_jax.game.filter import board as b
from maze_jax.game.filter.belief import Belief
from maze_jax.game.filter.information import information
from maze_jax.game.filter.nearest import nearest_action
from maze_jax.game.filter.observations import Inventory, parse
from maze_jax.game.filter.planner import Plan
from maze_jax.game.filter.routes import FAR

VOTERS = 8
# The planner's time grows with the cube of the cells, so a larger board gets the cheaper one.
MAX_PLANNED_CELLS = 150
# Costs, in actions.
COSTS = {
    "max_regret": 2.0,  # The most that one hypothesis can hold against an action.
    "information": 2.5,  # What a nat about the true hypothesis is worth.
    "idle_move": 0.7,  # The regret of a move that changes nothing.
    "idle_bomb": 2.0,
}
# Back on a cell with nothing learnt, the player follows one hypothesis. After this many returns it also wanders.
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
        self._inventory = Inventory().updated(start)
        self._random = random.Random(0)
        self._returns: collections.Counter[tuple[int, int]] = collections.Counter()
        self._committed_to: int | None = None
        self._action = self._choose()
        return self._action

    def act(self, reply: Mapping[str, Any]) -> str:
        """Takes in the reply to the last action, and returns the next.

        Args:
            reply: the game's reply, with `text` and `inventory`.
        """
        before = self._inventory
        self._inventory = before.updated(reply)
        self.belief.update(parse(self._action, reply["text"], before, self._inventory))
        self._action = self._choose()
        return self._action

    def _choose(self) -> str:
        best = self.belief.maps.take(np.zeros(1, int))
        knowledge = hash((best.kind.tobytes(), best.side.tobytes(), best.successor.tobytes(), self._inventory))
        state = (knowledge, best.cell.item())
        returns = self._returns[state]
        self._returns[state] += 1
        # Hypotheses that disagree can vote in a circle. One alone leads to something new, or is refuted.
        if returns:
            self._committed_to = knowledge
        if returns >= RETURNS_TO_WANDER and self._random.random() < 0.5:
            return self._random.choice(b.DIRECTIONS)

        if self._board.cells > MAX_PLANNED_CELLS:
            return nearest_action(self._board, best, self._inventory) or self._random.choice(b.DIRECTIONS)
        alone = self._committed_to == knowledge
        while True:
            voters, votes = self._voters(alone)
            plan = Plan(self._board, self.belief.maps.take(voters), self._inventory, self.belief.entropy)
            hopeless = np.minimum(plan.moves, plan.bombs).min(0) > FAR / 2
            if not hopeless.any():
                return self._vote(plan, votes, alone)
            if not self.belief.discard(voters[hopeless]):
                # Either the player is in a trap, or wandering will refute these hypotheses.
                return self._random.choice(b.DIRECTIONS)

    def _vote(self, plan: Plan, votes: np.ndarray, alone: bool) -> str:
        """Returns the action with the least expected regret."""
        costs = np.concatenate([plan.moves, plan.bombs])
        idle = costs > FAR / 2
        idle_regret = np.repeat([COSTS["idle_move"], COSTS["idle_bomb"]], 4)[:, None]
        regret = np.where(idle, idle_regret, np.minimum(costs - costs.min(0), COSTS["max_regret"])) @ votes
        if not alone and len(self.belief.maps) > 1:
            regret[:4] -= COSTS["information"] * information(self._board, self.belief.maps, self.belief.weights)
        # A bomb that no voter can use may not even be among the maze's actions.
        regret[4:][idle[4:].all(1)] = np.inf

        choice = int(regret.argmin())
        direction = b.DIRECTIONS[choice % 4]
        if choice >= 4:
            return f"bomb_{direction}"
        return f"look_{direction}" if plan.look_savings[choice] @ votes > 0 else direction

    def _voters(self, alone: bool) -> tuple[np.ndarray, np.ndarray]:
        """Returns an even sample of the hypotheses, and each one's share of the vote."""
        if alone:
            return np.zeros(1, int), np.ones(1)
        quantiles = (np.arange(VOTERS) + 0.5) / VOTERS
        voters, votes = np.unique(np.searchsorted(np.cumsum(self.belief.weights), quantiles), return_counts=True)
        return voters, votes / VOTERS
