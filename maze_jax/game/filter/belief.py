"""A beam of weighted hypotheses, which recovers when it has lost the truth."""

import numpy as np
from scipy.special import entr

from maze_jax.errors import InputError
from maze_jax.game.filter import board as b
from maze_jax.game.filter import prior, rules
from maze_jax.game.filter.hypotheses import Hypotheses
from maze_jax.game.filter.observations import Observation

# The most hypotheses that are kept on a board of up to 100 cells, and the factor by which a replay raises that.
WIDTH = 2000
WIDENING = 5
MIN_WIDTH = 50
# A fall gives a map for each cell, so its memory grows with the square of the cells.
MAX_CELLS_WITH_PITS = 40 * 40
# A hypothesis is dropped when its log weight is this far below the best.
MARGIN = 9.0
WIDE_MARGIN = 18.0
# A pit may split the beam into this many times its width, before the prior chooses among them.
OVERSHOOT = 5
# A fall of the log evidence by this much in one step suggests that the truth was dropped earlier.
SURPRISE = 9.0
# The weight at which the best hypothesis is trusted enough to fall back on.
TRUSTED = 0.95


class Belief:
    """The likeliest hypotheses, in order, given what was observed.

    Attributes:
        maps: The hypotheses. There is always at least one.
        weights: Their probabilities.
    """

    maps: Hypotheses
    weights: np.ndarray

    def __init__(self, board: b.Board) -> None:
        if board.pits and board.cells > MAX_CELLS_WITH_PITS:
            raise InputError(
                f"the filter player takes a maze with pits of up to {MAX_CELLS_WITH_PITS} cells, not {board.cells}"
            )
        self._board = board
        self._widened = False
        origin = Hypotheses.blank(board, np.array([board.start]))
        origin.kind[board.start] = b.EMPTY
        self._replay(origin, [])

    @property
    def entropy(self) -> float:
        """How lost the player is, in nats."""
        return float(entr(self.weights).sum())

    def update(self, seen: Observation) -> None:
        """Takes an observation into account. If no hypothesis is left, takes the mildest remedy that gives one."""
        evidence = self._log_evidence
        last_cell = self.maps.cell[0]
        self._advance(seen)
        if self._log_evidence < evidence - SURPRISE and self._pruned and not self._widened:
            self._widened = True
            self._replay(self._origin, self._history)
        if len(self.maps):
            return

        self._widened = False
        origin = self._origin
        history = self._history
        if self._pruned:
            self._skip_falls()
        if not len(self.maps) and (self._board.pits is not None or self._board.rivers is not None):
            self._board.hide_counts()
            self._replay(origin, history)
        if not len(self.maps):
            # The last resort, for a maze outside our rules: an empty map, and any cell that fits the beam.
            cells = np.argsort(self._board.manhattan_from(last_cell), kind="stable")[: self._width]
            self._replay(Hypotheses.blank(self._board, cells), [])

    def discard(self, index: np.ndarray) -> bool:
        """Removes the hypotheses with these numbers. Returns False, and keeps them, if none would be left."""
        kept = np.setdiff1d(self.maps.index, index)
        if not len(kept):
            return False
        self.maps = self.maps.take(kept)
        self.weights = self.weights[kept] / self.weights[kept].sum()
        return True

    def _skip_falls(self) -> None:
        """Leaves out as little of the history as will do, from the last trusted map up to a later fall.

        Several falls in a row have more outcomes than any beam holds, and say little about the map.
        """
        trusted = self._trusted
        history = self._history[self._trusted_steps :]
        falls = [step for step, seen in enumerate(history) if seen.verb == "move" and seen.kind == b.PIT]
        for step in falls[1:]:
            cells = np.flatnonzero(np.isin(trusted.kind[:, 0], (b.UNKNOWN, b.PIT)))
            origin = trusted.take(np.zeros(len(cells), int))
            origin.cell = cells
            origin.kind[cells, origin.index] = b.PIT
            self._replay(origin, history[step + 1 :])
            if len(self.maps):
                return

    def _replay(self, origin: Hypotheses, history: list[Observation]) -> None:
        self._origin = origin
        self._history: list[Observation] = []
        self._pruned = False
        self._overflowed = False
        self._trusted = Hypotheses.blank(self._board, np.zeros(1, int))
        self._trusted_steps = 0
        self._rank(origin)
        for seen in history:
            self._advance(seen)

    @property
    def _width(self) -> int:
        # On a large board a hypothesis takes more memory, so fewer are kept. One fall must always fit.
        width = max(WIDTH * 100 // max(self._board.cells, 100), MIN_WIDTH)
        if self._board.pits != 0 and self._board.cells <= MAX_CELLS_WITH_PITS:
            width = max(width, self._board.cells)
        return width * WIDENING if self._widened else width

    def _advance(self, seen: Observation) -> None:
        self._history.append(seen)
        if not len(self.maps):
            return
        maps, dropped = rules.observe(self._board, self.maps, seen, OVERSHOOT * self._width)
        self._overflowed |= dropped
        self._rank(maps)

    def _rank(self, maps: Hypotheses) -> None:
        """Keeps the likeliest of `maps`."""
        log_weights = prior.log_prior(self._board, maps) if len(maps) else np.zeros(0)
        best = log_weights.max(initial=-np.inf)
        likely = int(np.sum(log_weights > best - (WIDE_MARGIN if self._widened else MARGIN)))
        order = np.argsort(-log_weights, kind="stable")[: min(likely, self._width)]
        self._overflowed |= likely > self._width
        self._pruned |= self._overflowed or likely < int(np.sum(log_weights > -np.inf))

        self.maps = maps.take(order)
        weights = np.exp(log_weights[order] - best)
        self.weights = weights / weights.sum()
        self._log_evidence = best + np.log(weights.sum()) if likely else -np.inf
        if likely and self.weights[0] > TRUSTED and not self._overflowed:
            self._trusted = maps.take(order[:1])
            self._trusted_steps = len(self._history)
