"""What each action would cost if a hypothesis were true: the best route through it, plus that goal's final cost."""

import numpy as np

from maze_jax.game.filter import board as b
from maze_jax.game.filter.goals import Goals
from maze_jax.game.filter.hypotheses import Hypotheses, Survey, count_sides
from maze_jax.game.filter.observations import Inventory
from maze_jax.game.filter.routes import FAR, Routes
from maze_jax.game.filter.targets import Targets
from maze_jax.game.filter.terrain import Terrain

# Costs, in actions, tuned by playing generated mazes.
COSTS = {
    "last_grenade": 6.4,  # For each untried side of the cell on which the last grenade is spent.
    "swept": 2.24,  # What a look saves by showing a river or a pit ahead.
    "bump_in_current": 2.82,  # What it saves by showing a wall while in a current.
    "dead_end": 0.84,  # What it saves by showing an empty dead end.
    "charge": 0.37,  # What a charge is worth if it is kept.
}


class Plan:
    """The costs of the actions from the current cell of each of some hypotheses.

    Attributes:
        moves: [direction, map], the cost of each move. It is near FAR if the move changes nothing or leads nowhere.
        bombs: [direction, map], the same for each bomb.
        look_savings: [direction, map], the actions that looking before a move is expected to save.
    """

    def __init__(self, board: b.Board, maps: Hypotheses, inventory: Inventory, entropy: float) -> None:
        self._inventory = inventory
        self._survey = Survey(board, maps)
        self._terrain = Terrain(self._survey)
        routes = Routes(self._survey, self._terrain, afloat=b.BOAT in inventory.taken, entropy=entropy)
        self._routes = routes
        self._targets = Targets(self._survey, self._terrain, routes)
        goals = Goals(self._survey, self._terrain, routes, self._targets, inventory)

        here = (slice(None), maps.cell, maps.index)
        final_cost = np.minimum(goals.visits, goals.probes.min(0))
        self.bombs = np.full((4, len(maps)), FAR)
        if inventory.pack_size:
            # A route takes at most one blast. The next is planned after it.
            blasts = self._blast_costs(routes.cost_to_go(final_cost))
            if inventory.grenades:
                self.bombs = blasts[here]
                final_cost = np.minimum(final_cost, blasts.min(0))
            else:
                after_refill = np.where(maps.kind == b.PACK, routes.cost_to_go(blasts.min(0)), FAR)
                final_cost = np.minimum(final_cost, after_refill)

        entering = routes.on_entering(routes.cost_to_go(final_cost))
        self.moves = np.minimum(routes.cost[here] + entering[routes.entered[here], maps.index], goals.probes[here])
        self.look_savings = self._look_savings()[here] if inventory.charges else np.zeros(self.moves.shape)

    def _blast_costs(self, cost_to_go: np.ndarray) -> np.ndarray:
        """Returns the cost of blasting each wall, going through, and going on without another blast."""
        survey = self._survey
        board = survey.board
        costs = 2 + self._routes.on_entering(cost_to_go)[board.neighbour]
        if self._inventory.grenades <= 1:
            # The last grenade is kept for the sealed cell, which has walls all round, until that has been found.
            still_sealed = ~(survey.objects & (survey.closed_sides == 4)).any(0)
            doubt = np.where(survey.unknown, count_sides(survey.untried & board.inner), 3)
            costs += COSTS["last_grenade"] * doubt[board.neighbour] * still_sealed
        return np.where(survey.maps.side == b.WALL, costs, FAR)

    def _look_savings(self) -> np.ndarray:
        """Returns what looking first saves.

        A look costs an action if the move is then made anyway, and saves some if not.
        """
        survey = self._survey
        terrain = self._terrain
        neighbour = survey.board.neighbour
        unseen = survey.behind(survey.unknown)
        hazard = unseen * (terrain.river + terrain.pit)[neighbour]
        dead_end = unseen * (1 - hazard) * (survey.ways_on == 0)[neighbour] * (1 - self._targets.object[neighbour])
        if_open = COSTS["swept"] * hazard + COSTS["dead_end"] * dead_end - (1 - hazard - dead_end)
        if_blocked = COSTS["bump_in_current"] * self._routes.current
        savings = terrain.open * if_open + (1 - terrain.open) * if_blocked - COSTS["charge"]
        return np.where(survey.untried | unseen, savings, -1)
