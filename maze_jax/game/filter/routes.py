"""The expected cost of getting from any cell to any other, on each of a few partial maps."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Survey, count
from maze_jax.game.filter.terrain import Terrain

FAR = np.float32(1000)
# Costs, in actions.
COSTS = {
    "bump": 0.8,  # For each wall that is expected before an open side.
    "unknown_cell": 0.5,  # For passing through a cell that has not been seen.
    "hazard": 3.0,  # Added to that, if the cell is sure to be a river or a pit.
    "unlikely_shortcut": 2.0,  # For coming back from the unknown to known land, which would close a loop.
    "unknown_drift": 3.0,  # For hoping that a current ends on the best cell that it can.
    "unknown_fall": 6.0,  # For hoping so of a pit.
}
# On a larger board Dijkstra's algorithm is faster than Floyd and Warshall's.
MAX_DENSE_CELLS = 200


class Routes:
    """A graph of moves, in which whatever is unknown turns out well but costs more.

    Attributes:
        entered: [direction, cell, map], the cell that a move enters. A blocked move enters its own cell.
        cost: [direction, cell, map], what the move costs, or FAR if it changes nothing.
        landing: [cell, map, cell], the added cost of assuming that entering the first cell ends on the second.
        distance: [cell, map, cell], the cost of the best route.
    """

    def __init__(self, survey: Survey, terrain: Terrain, afloat: bool) -> None:
        board = survey.board
        self._index = survey.maps.index
        cells = np.arange(board.cells)
        self.current = survey.flowing & (not afloat)
        self.landing = _landings(survey, self.current)

        passable = terrain.open > 0
        self.entered = np.where(passable, board.neighbour[..., None], cells[:, None])
        hazard = terrain.pit if afloat else terrain.pit + terrain.river
        cost = 1 + COSTS["bump"] * (1 / np.maximum(terrain.open, 0.01) - 1)
        cost += survey.unknown * (COSTS["unknown_cell"] + COSTS["hazard"] * hazard)
        cost += (survey.unknown & survey.behind(survey.land)) * COSTS["unlikely_shortcut"]
        # Bumping into a wall on a river is a way to travel.
        drifts = self.current & (survey.maps.side != b.EXIT)
        self.cost = np.where(passable, cost, np.where(drifts, 1, FAR)).astype(np.float32)

        steps = (self.cost[..., None] + self.landing[self.entered, self._index]).min(0)
        steps[cells, :, cells] = 0
        self.distance = _all_pairs(steps)

    def cost_to_go(self, final_cost: np.ndarray) -> np.ndarray:
        """Returns each cell's least cost of going to some cell and paying `final_cost` there."""
        return (self.distance + final_cost.T).min(-1)

    def on_entering(self, cost_to_go: np.ndarray) -> np.ndarray:
        """Returns the cost to go on entering each cell, before its current or pit acts."""
        return (self.landing + cost_to_go.T).min(-1)


def _landings(survey: Survey, current: np.ndarray) -> np.ndarray:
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
    apart = board.manhattan[end[cell, hypothesis]]
    possible = (apart == unknown_drift[cell, hypothesis, None]) & (survey.unknown | survey.heads).T[hypothesis]
    possible |= (apart == 1) & survey.heads.T[hypothesis]
    landing[cell, hypothesis] = np.where(possible, COSTS["unknown_drift"], FAR)
    # A drift is worth learning even where none of those cells fits.
    landing[cell, hypothesis, end[cell, hypothesis]] = 4 * COSTS["unknown_drift"]

    cell, hypothesis = np.nonzero(pit & (maps.successor == b.NOWHERE))
    more_pits = count(pit) < (board.pits or board.cells)
    possible = (pit & (maps.predecessor == b.NOWHERE)) | (survey.unknown & more_pits)
    landing[cell, hypothesis] = np.where(possible.T[hypothesis], COSTS["unknown_fall"], FAR)
    landing[cell, hypothesis, cell] = FAR
    return landing


def _all_pairs(steps: np.ndarray) -> np.ndarray:
    """Returns the least sum of steps between every two cells. It may overwrite `steps`."""
    cells, num_maps, _ = steps.shape
    if cells > MAX_DENSE_CELLS:
        graphs = np.where(steps < FAR, steps, 0)
        return np.minimum(np.stack([dijkstra(graphs[:, k]) for k in range(num_maps)], axis=1), FAR)
    for via in range(cells):
        np.minimum(steps, steps[:, :, via, None] + steps[via], out=steps)
    return steps
