"""How much each place is worth going to, as a final cost that is added to the route there.

The cost is low where something that is missing probably lies, and where coming back later would be costly.
"""

import numpy as np

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Survey, count
from maze_jax.game.filter.observations import Inventory
from maze_jax.game.filter.routes import FAR, Routes
from maze_jax.game.filter.targets import Targets
from maze_jax.game.filter.terrain import Terrain

# These were tuned by playing generated mazes. They are in actions, except for the shares.
COSTS = {
    # Visiting an unknown cell.
    "object_odds": 2.47,  # For each factor of e by which the visit is less likely to find something.
    "share_beyond": 0.17,  # How much the cell's neighbours count in that chance.
    "share_exit": 0.31,  # How much the exit counts in it.
    "way_on": -0.36,  # For each unknown neighbour.
    "deep": -0.92,  # If no known cell leads to it.
    "pit": 1.96,  # If it is sure to be a pit.
    # Fetching what has been seen.
    "chest": -4.5,
    "pickup": -2.8,
    # Trying a side of the border.
    "exit_odds": 1.81,
    "probe": 1.1,  # While there is more to do than leave.
    "probe_way_on": -0.44,
    "probe_unknown": 0.58,
    "probe_in_current": 0.48,
    "probe_isolation": -1.47,
    "probe_remoteness": 0.1,
    "probe_without_boat": 30.0,
    # The order of the work.
    "share_known": 0.5,  # How much an object or exit whose place is known counts as work.
    "remoteness": -0.48,  # For each action from the rest of the work to the place.
    "last_remoteness": -0.16,  # The same when one thing is missing, so that the search may end at any moment.
    "way_back": 0.42,  # For each action from the place to the rest of the work.
    "isolation": -0.87,  # For each factor of e by which less work lies close by.
}
# The chance, the remoteness and the share of work close by at which those terms are zero.
USUAL_CHANCE = 0.1
USUAL_REMOTENESS = 6
USUAL_CLOSE_WORK = 0.135
MAX_REMOTENESS = 20
# When nothing that is wanted seems within reach, anything new is worth trying.
LAST_RESORT = FAR / 10


class Goals:
    """The final costs on each of some maps. They are FAR where there is nothing to gain.

    Attributes:
        visits: [cell, map], of standing on a cell.
        probes: [direction, cell, map], of trying a side.
    """

    def __init__(
        self, survey: Survey, terrain: Terrain, routes: Routes, targets: Targets, inventory: Inventory
    ) -> None:
        self._survey = survey
        self._terrain = terrain
        self._routes = routes
        self._targets = targets
        self._inventory = inventory

        missing = set(survey.board.objects) - inventory.taken
        self._can_leave = missing <= {b.BOAT, b.PACK}
        if self._can_leave:
            missing -= {b.PACK}
        # The expected number of missing objects on each unknown cell, and the known cells that hold one.
        self._hidden = np.zeros(survey.unknown.shape)
        self._seen = np.zeros(survey.unknown.shape, bool)
        for kind in sorted(missing):
            holds = survey.maps.kind == kind
            self._hidden += (targets.pack if kind == b.PACK else targets.object) * ~holds.any(0)
            self._seen |= holds
        self._exit_unknown = count(survey.maps.side == b.EXIT) == 0
        # With a boat the exit is at a source, so there is no need to try the border on the way.
        self._seeks_exit = self._exit_unknown & (b.BOAT not in survey.board.objects)

        remoteness, way_back, isolation = self._rest_of_work()
        several = self._hidden.sum(0) + self._seeks_exit > 1.5
        order = np.where(several, COSTS["remoteness"], COSTS["last_remoteness"]) * remoteness
        order += COSTS["way_back"] * way_back + COSTS["isolation"] * isolation
        self.visits = self._visit_costs() + order

        probes = self._probe_costs() + order
        probes += COSTS["probe_isolation"] * isolation + COSTS["probe_remoteness"] * (remoteness - USUAL_REMOTENESS)
        wanted = (targets.exit > 0) & (self._seeks_exit | self._can_leave)
        self.probes = np.where(wanted, probes, np.where(routes.untried, LAST_RESORT, FAR))

    def _rest_of_work(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each cell's mean distance from and to the remaining work, and how little of it lies close by."""
        exits = self._targets.exit.sum(0) * np.where(self._exit_unknown, 1, COSTS["share_known"])
        work = self._hidden + COSTS["share_known"] * self._seen + exits
        work = (work / (work.sum(0) + 1e-9)).astype(np.float32)
        distance = np.minimum(self._routes.distance, MAX_REMOTENESS)
        remoteness = np.einsum("cm,cmt->tm", work, distance)
        way_back = np.einsum("tm,cmt->cm", work, distance)
        close_work = np.einsum("cm,cmt->tm", work, np.exp(-distance / 2)) - work
        return remoteness, way_back, -np.log((close_work + 0.02) / USUAL_CLOSE_WORK)

    def _visit_costs(self) -> np.ndarray:
        survey = self._survey
        beyond = (self._terrain.open * self._hidden[survey.board.neighbour]).sum(0)
        exits = self._targets.exit.sum(0) * self._exit_unknown
        chance = self._hidden + COSTS["share_beyond"] * beyond + COSTS["share_exit"] * exits
        costs = -COSTS["object_odds"] * np.log(chance / USUAL_CHANCE + 1e-30)
        costs += COSTS["way_on"] * survey.ways_on + COSTS["pit"] * self._terrain.pit
        costs += COSTS["deep"] * ~(survey.behind(~survey.unknown) & ~survey.walls).any(0)
        costs = np.where(self._hidden > 0, costs, FAR)

        chest_cost = COSTS["chest"] if b.KEY in self._inventory.taken else FAR
        return np.where(self._seen, np.where(survey.maps.kind == b.CHEST, chest_cost, COSTS["pickup"]), costs)

    def _probe_costs(self) -> np.ndarray:
        survey = self._survey
        costs = -COSTS["exit_odds"] * np.log(self._targets.exit / USUAL_CHANCE + 1e-30)
        costs += COSTS["probe_way_on"] * survey.ways_on + COSTS["probe_unknown"] * survey.unknown
        if not self._inventory.charges:
            costs += COSTS["probe_in_current"] * self._routes.current
        if not self._can_leave:
            costs += COSTS["probe"]
        if b.BOAT in survey.board.objects and b.BOAT not in self._inventory.taken:
            costs += COSTS["probe_without_boat"] * self._exit_unknown
        return costs
