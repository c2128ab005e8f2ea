"""What each action would cost if a hypothesis were true.

Every place worth going to gets a final cost, which is low if it probably holds something that is missing, and if it
would be costly to come back to later. An action costs the best route through it to such a place, plus that final cost.
"""

import numpy as np

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Hypotheses, Survey, count, count_sides
from maze_jax.game.filter.observations import Inventory
from maze_jax.game.filter.routes import FAR, Routes
from maze_jax.game.filter.targets import Targets
from maze_jax.game.filter.terrain import Terrain

# Costs, in actions.
COSTS = {
    "object_odds": 1.5,  # For each factor of e by which a cell is less likely to hold an object.
    "exit_odds": 1.5,  # Likewise for a side and the exit.
    "probe": -1.0,  # For trying the border while objects are still missing.
    "last_probe": 0.0,
    "probe_in_current": 1.0,  # Added where that sets the player adrift.
    "pickup": 2.0,  # For fetching an object whose place is known.
    "remoteness": 0.5,  # Taken off for each action that a place is from the rest of the work.
    "last_remoteness": 0.2,  # The same when one thing is missing, so that the search may end at any moment.
    "exit_mass": 0.5,
    "known_mass": 0.5,
    "spare_grenade": 3.0,  # For a blast before the sealed cell is open, with a grenade to spare.
    "last_grenade": 8.0,  # For each untried side of the cell on which the last grenade is spent.
    "swept": 3.0,  # What a look saves by showing a river or a pit ahead.
    "bump_in_current": 3.0,  # What it saves by showing a wall while in a current.
    "dead_end": 1.0,  # What it saves by showing an empty dead end.
    "look": 0.0,
}
MAX_REMOTENESS = 20


class Plan:
    """The costs of the actions from the current cell of each of some hypotheses.

    Attributes:
        moves: [direction, map], the cost of each move. It is near FAR if the map allows no way to win.
        bombs: [direction, map], the cost of each bomb.
        look_savings: [direction, map], the actions that looking before a move is expected to save.
    """

    def __init__(self, board: b.Board, maps: Hypotheses, inventory: Inventory) -> None:
        self._survey = Survey(board, maps)
        self._inventory = inventory
        self._terrain = Terrain(self._survey)
        self._routes = routes = Routes(self._survey, self._terrain, afloat=b.BOAT in inventory.taken)
        self._targets = Targets(self._survey, self._terrain, routes)
        # The sealed cell is an object's, and has no open side.
        self._unsealed = count(self._survey.objects & (self._survey.closed_sides == 4) & self._blown_into()) > 0

        visits, probes = self._final_costs()
        final_cost = np.minimum(visits, probes.min(0))
        blasts = np.full(probes.shape, FAR)
        if b.PACK in board.objects:
            # Routes take at most one blast. The next is planned after it.
            blasts = self._blast_costs(routes.cost_to_go(final_cost))
            if inventory.grenades:
                final_cost = np.minimum(final_cost, blasts.min(0))
            else:
                after_refill = routes.cost_to_go(blasts.min(0))
                final_cost = np.where(maps.kind == b.PACK, np.minimum(final_cost, after_refill), final_cost)
                blasts = np.full(probes.shape, FAR)

        here = (slice(None), maps.cell, maps.index)
        entering = routes.on_entering(routes.cost_to_go(final_cost))
        self.moves = np.minimum(routes.cost[here] + entering[routes.entered[here], maps.index], probes[here])
        self.bombs = blasts[here]
        self.look_savings = self._look_savings()[here] if inventory.charges else np.zeros(self.moves.shape)

    def _blown_into(self) -> np.ndarray:
        return (self._survey.maps.side == b.BLOWN).any(0)

    def _final_costs(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the final costs of standing on each cell, and of trying each side of the border."""
        survey = self._survey
        board = survey.board
        maps = survey.maps
        targets = self._targets
        taken = self._inventory.taken

        # The expected number of wanted objects on each unknown cell, and the known cells that hold one.
        hidden = np.zeros(maps.kind.shape)
        waiting = np.zeros(maps.kind.shape, bool)
        ready = np.zeros(maps.kind.shape, bool)
        for kind in board.objects:
            if kind in taken:
                continue
            holds = maps.kind == kind
            hidden += (targets.pack if kind == b.PACK else targets.object) * (count(holds) == 0)
            waiting |= holds
            if kind != b.CHEST or b.KEY in taken:
                ready |= holds
        can_leave = all(kind in taken for kind in board.objects if kind not in (b.BOAT, b.PACK))
        if can_leave:
            # The boat and the grenades are now only means to reach the exit, so they are a last resort.
            reachable = (self._routes.distance[maps.cell, maps.index].T < FAR / 2) & (targets.exit.sum(0) > 0.2)
            needs_boat = b.BOAT in board.objects and b.BOAT not in taken
            hidden *= np.where(needs_boat | (count(reachable) == 0), 1, 1e-6) if needs_boat else 1e-6

        exit_unknown = count(maps.side == b.EXIT) == 0
        exits = targets.exit.sum(0)
        work = (
            hidden
            + COSTS["known_mass"] * waiting
            + np.where(exit_unknown, COSTS["exit_mass"], COSTS["known_mass"]) * exits
        )
        remoteness = np.einsum("cm,cmt->tm", work, np.minimum(self._routes.distance, MAX_REMOTENESS))
        remoteness /= work.sum(0) + 1e-9
        several = hidden.sum(0) + exit_unknown * (b.BOAT not in board.objects) > 1.5
        bonus = remoteness * np.where(several, COSTS["remoteness"], COSTS["last_remoteness"])

        visits = np.where(hidden > 0, -COSTS["object_odds"] * np.log(hidden + 1e-30), FAR)
        visits = np.where(ready, COSTS["pickup"], visits)

        probes = 1 - COSTS["exit_odds"] * np.log(targets.exit + 1e-30)
        if not self._inventory.charges:
            probes += COSTS["probe_in_current"] * self._routes.current
        if can_leave:
            wanted = targets.exit > 0
            if b.BOAT in board.objects and b.BOAT not in taken:
                probes += 30 * (maps.side != b.EXIT)
        else:
            # With a boat the exit is at a source, so there is no need to try the border on the way.
            wanted = (targets.exit > 0) & exit_unknown & (b.BOAT not in board.objects)
            probes += np.where(hidden.sum(0) > 0.5, COSTS["probe"], COSTS["last_probe"])
        return visits - bonus, np.where(wanted, probes, FAR) - bonus

    def _blast_costs(self, cost_to_go: np.ndarray) -> np.ndarray:
        """Returns the cost of blasting each wall, going through, and going on without another blast."""
        survey = self._survey
        board = survey.board
        if self._inventory.grenades > 1:
            reserve = np.asarray(COSTS["spare_grenade"])
        else:
            untried = np.where(survey.unknown, count_sides(survey.untried & board.inner), 3)
            reserve = COSTS["last_grenade"] * untried[board.neighbour]
        beyond = self._routes.on_entering(cost_to_go)[board.neighbour]
        return np.where(survey.maps.side == b.WALL, 2 + np.where(self._unsealed, 0, reserve) + beyond, FAR)

    def _look_savings(self) -> np.ndarray:
        """A look costs an action if the move is then made all the same, and saves some if it is not."""
        survey = self._survey
        terrain = self._terrain
        neighbour = survey.board.neighbour
        unseen = survey.behind(survey.unknown)
        hazard = unseen * (terrain.river + terrain.pit)[neighbour]
        dead_end = unseen * (1 - hazard) * (survey.ways_on == 0)[neighbour] * (1 - self._targets.object[neighbour])
        if_open = COSTS["swept"] * hazard + COSTS["dead_end"] * dead_end - (1 - hazard - dead_end)
        if_blocked = COSTS["bump_in_current"] * self._routes.current
        savings = terrain.open * if_open + (1 - terrain.open) * if_blocked - COSTS["look"]
        return np.where(survey.untried | unseen, savings, -1)
