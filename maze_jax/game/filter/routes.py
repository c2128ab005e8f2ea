"""The expected cost of getting from any cell to any other, on each of a few partial maps."""

import numpy as np

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Survey, count
from maze_jax.game.filter.terrain import Terrain

FAR = np.float32(100_000)
# Costs, in actions, tuned by playing generated mazes.
COSTS = {
    "bump": 0.74,  # For each wall that is expected before an open side.
    "hazard": 1.93,  # For passing through an unknown cell that is sure to be a river or a pit.
    "unlikely_shortcut": 1.45,  # For coming back from the unknown to known land, which would close a loop.
    "unknown_drift": 1.85,  # For hoping that a current ends on the best cell that it can.
    "unknown_fall": 2.5,  # For hoping so of a pit.
    "fall_while_lost": 1.5,  # Added to that for each nat of the belief, since a fall multiplies the hypotheses.
    "trap": 60.0,  # For falling into a pit from which every way leads back to it.
    "unknown_upstream": 1.49,  # For each try that is expected in finding the cell above a known stretch of river.
}


class Routes:
    """A graph of moves, in which whatever is unknown turns out well but costs more.

    Attributes:
        current: [cell, map], where the player drifts.
        entered: [direction, cell, map], the cell that a move enters. A blocked move enters its own cell.
        cost: [direction, cell, map], what the move costs, or FAR if it changes nothing.
        untried: [direction, cell, map], whether the move would show something new.
        landing: [cell, map, cell], the added cost of assuming that entering the first cell ends on the second.
        distance: [cell, map, cell], the cost of the best route.
    """

    def __init__(self, survey: Survey, terrain: Terrain, afloat: bool, entropy: float) -> None:
        board = survey.board
        self._index = survey.maps.index
        cells = np.arange(board.cells)
        self.current = survey.flowing & (not afloat)
        self.landing = _landings(survey, self.current, entropy)
        if survey.board.rivers != 0 and not afloat:
            _add_upstream_landings(survey, terrain, self.landing)

        passable = terrain.open > 0
        self.entered = np.where(passable, board.neighbour[..., None], cells[:, None])
        hazard = terrain.pit if afloat else terrain.pit + terrain.river
        cost = 1 + COSTS["bump"] * (1 / np.maximum(terrain.open, 0.01) - 1)
        cost += survey.unknown * COSTS["hazard"] * hazard
        cost += (survey.unknown & survey.behind(survey.land)) * COSTS["unlikely_shortcut"]
        # Bumping into a wall on a river is a way to travel.
        drifts = self.current & (survey.maps.side != b.EXIT)
        self.cost = np.where(passable, cost, np.where(drifts, 1, FAR)).astype(np.float32)

        unsure = survey.unknown | (self.landing.min(-1) > 0)
        self.untried = survey.untried | ((self.cost < FAR) & unsure[self.entered, self._index])
        if board.pits != 0:
            _add_trap_risks(survey, terrain, self.landing)

        steps = (self.cost[..., None] + self.landing[self.entered, self._index]).min(0)
        steps[cells, :, cells] = 0
        self.distance = _all_pairs(steps)

    def cost_to_go(self, final_cost: np.ndarray) -> np.ndarray:
        """Returns each cell's least cost of going to some cell and paying `final_cost` there."""
        return (self.distance + final_cost.T).min(-1)

    def on_entering(self, cost_to_go: np.ndarray) -> np.ndarray:
        """Returns the cost to go on entering each cell, before its current or pit acts."""
        return (self.landing + cost_to_go.T).min(-1)


def _landings(survey: Survey, current: np.ndarray, entropy: float) -> np.ndarray:
    """Returns where entering each cell ends: at no cost if that is known, and else at a cost for each candidate."""
    board = survey.board
    maps = survey.maps
    index = maps.index
    cells = np.arange(board.cells)
    pit = maps.kind == b.PIT

    # Follow each current as far as it is known, and count the cells of drift that are left to guess.
    end = np.where(pit & (maps.successor != b.NOWHERE), maps.successor, cells[:, None])
    unknown_drift = np.zeros(end.shape, np.int8)
    for _ in range(2):
        carried = current & current[end, index]
        successor = maps.successor[end, index]
        unknown_drift += carried & (successor == b.NOWHERE)
        end = np.where(carried & (successor != b.NOWHERE), successor, end)
    landing = np.full((board.cells, len(maps), board.cells), FAR)
    landing[cells[:, None], index, end] = 0

    cell, hypothesis = np.nonzero(unknown_drift)
    left = unknown_drift[cell, hypothesis, None]
    apart = board.manhattan[end[cell, hypothesis]]
    possible = (apart == left) & (survey.unknown | survey.heads).T[hypothesis]
    # The river may also run straight into a known stretch, and on along it.
    joins = (apart == 1) & survey.heads.T[hypothesis] & (left == 2)
    row, head = np.nonzero(joins)
    successor = maps.successor[head, hypothesis[row]]
    possible[row, np.where(successor == b.NOWHERE, head, successor)] = True
    landing[cell, hypothesis] = np.where(possible, COSTS["unknown_drift"], FAR)

    cell, hypothesis = np.nonzero(pit & (maps.successor == b.NOWHERE))
    more_pits = count(pit) < (board.pits or board.cells)
    possible = (pit & (maps.predecessor == b.NOWHERE)) | (survey.unknown & more_pits)
    cost = COSTS["unknown_fall"] + COSTS["fall_while_lost"] * entropy
    landing[cell, hypothesis] = np.where(possible.T[hypothesis], cost, FAR)
    landing[cell, hypothesis, cell] = FAR
    return landing


def _add_upstream_landings(survey: Survey, terrain: Terrain, landing: np.ndarray) -> None:
    """The first two cells of a known stretch of river can be stood on only by entering unknown cells above it."""
    head, hypothesis = np.nonzero(survey.heads)
    apart = survey.board.manhattan[:, head]
    river = (terrain.river * survey.unknown)[:, hypothesis]
    cost = np.where(river > 0, COSTS["unknown_upstream"] / np.maximum(river, 0.02), FAR)
    successor = survey.maps.successor[head, hypothesis]
    second = np.where(successor == b.NOWHERE, head, successor)
    for end, cells_above in ((head, 2), (second, 1)):
        hoped = np.where(apart == cells_above, cost, FAR)
        landing[:, hypothesis, end] = np.minimum(landing[:, hypothesis, end], hoped)


def _add_trap_risks(survey: Survey, terrain: Terrain, landing: np.ndarray) -> None:
    """A pit is a trap if its only open side faces the pit that leads to it."""
    maps = survey.maps
    leads_back = maps.predecessor == survey.board.neighbour[..., None]
    risk = np.prod(1 - terrain.open * ~leads_back, axis=0) * (leads_back & ~survey.walls).any(0)
    pit, hypothesis = np.nonzero((maps.kind == b.PIT) & (risk > 0))
    landing[maps.predecessor[pit, hypothesis], hypothesis, pit] += COSTS["trap"] * risk[pit, hypothesis]


def _all_pairs(steps: np.ndarray) -> np.ndarray:
    """Returns the least sum of steps between every two cells, by Floyd and Warshall's algorithm, in place."""
    for via in range(len(steps)):
        np.minimum(steps, steps[:, :, via, None] + steps[via], out=steps)
    return steps
