"""A beam of weighted hypotheses, which is widened when it has lost the truth."""

import numpy as np

from maze_jax.game.filter import board as b
from maze_jax.game.filter import prior, rules
from maze_jax.game.filter.hypotheses import Hypotheses
from maze_jax.game.filter.observations import Observation

WIDTH = 600
WIDENING = 6
MAX_WIDENINGS = 2
# A hypothesis is dropped when its log weight is this far below the best. Each widening adds as much again.
MARGIN = 9.0
# A pit may split the beam into this many times its width, before the prior chooses among them.
OVERSHOOT = 6
# A fall of the log evidence by this much in one step suggests that the truth was dropped earlier.
SURPRISE = 9.0


class Belief:
    """The likeliest hypotheses, in order, given everything that was observed.

    Attributes:
        maps: The hypotheses. There is always at least one.
        weights: Their probabilities.
        restarts: How often nothing explained the history, so that the map was forgotten.
    """

    def __init__(self, board: b.Board) -> None:
        self.board = board
        self.restarts = 0
        origin = Hypotheses.blank(board, np.array([board.start]))
        origin.kind[board.start] = b.EMPTY
        self._begin(origin)

    def update(self, seen: Observation) -> None:
        """Takes an observation into account."""
        self._history.append(seen)
        evidence = self._log_evidence
        self._advance(seen)
        if self._log_evidence < evidence - SURPRISE:
            self.widen()
        while not len(self.maps):
            self.recover()

    def recover(self) -> None:
        """Takes the mildest remedy that is left, when no hypothesis explains the history or allows a win."""
        if self.widen():
            return
        if self.board.pits is None and self.board.rivers is None:
            self.forget()
        else:
            self.board.hide_counts()
            self._replay()

    def discard(self, index: np.ndarray) -> bool:
        """Removes hypotheses under which the maze cannot be won. Returns False, and keeps them, if none is left."""
        kept = np.setdiff1d(self.maps.index, index)
        if not len(kept):
            return False
        self.maps = self.maps.take(kept)
        self.weights = self.weights[kept] / self.weights[kept].sum()
        return True

    def widen(self) -> bool:
        """Replays the history with a wider beam. Returns False if that could bring nothing back."""
        if not self._pruned or self._widenings == MAX_WIDENINGS:
            return False
        self._widenings += 1
        self._replay()
        return True

    def forget(self) -> None:
        """Starts again with an empty map, on any cell. This is the last resort, for mazes outside our rules."""
        self.restarts += 1
        self._begin(Hypotheses.blank(self.board, np.arange(self.board.cells)))

    def _begin(self, origin: Hypotheses) -> None:
        self._origin = origin
        self._history: list[Observation] = []
        self._widenings = 0
        self._replay()

    def _replay(self) -> None:
        self._pruned = False
        self._rank(self._origin)
        for seen in self._history:
            self._advance(seen)

    @property
    def _width(self) -> int:
        # On a large board a hypothesis takes more memory, so fewer are kept.
        return max(WIDTH * 100 // max(self.board.cells, 100), 50) * WIDENING**self._widenings

    def _advance(self, seen: Observation) -> None:
        limit = max(OVERSHOOT * self._width, self.board.cells)
        maps, dropped = rules.observe(self.board, self.maps, seen, limit)
        self._pruned |= dropped
        self._rank(maps)

    def _rank(self, maps: Hypotheses) -> None:
        """Keeps the likeliest of `maps`."""
        log_weights = prior.log_prior(self.board, maps) if len(maps) else np.zeros(0)
        best = log_weights.max(initial=-np.inf)
        kept = min(np.count_nonzero(log_weights > best - MARGIN * (1 + self._widenings)), self._width)
        self._pruned |= kept < np.count_nonzero(log_weights > -np.inf)
        order = np.argsort(-log_weights, kind="stable")[:kept]
        self.maps = maps.take(order)
        weights = np.exp(log_weights[order] - best)
        self.weights = weights / weights.sum()
        self._log_evidence = best + np.log(weights.sum()) if kept else -np.inf
