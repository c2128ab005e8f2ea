"""How much a move would tell the player about which hypothesis is true."""

import numpy as np
from scipy.special import entr

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Hypotheses

# What a move can show is a kind of cell, or one of these.
BLOCKED = b.NUM_KINDS
BORDER = b.NUM_KINDS + 1


def _outcome_table(board: b.Board) -> np.ndarray:
    """Returns rough chances of each outcome, by what is known of the side and of the cell behind it."""
    entering = np.eye(b.NUM_KINDS, BORDER + 1)
    # Objects mostly read as empty cells, once they are taken.
    entering[b.KEY : b.PACK + 1] = entering[b.EMPTY]
    entering[b.UNKNOWN] = 0
    entering[b.UNKNOWN, b.BODY] = 0.25 * (board.rivers != 0)
    entering[b.UNKNOWN, b.PIT] = 0.08 * (board.pits != 0)
    entering[b.UNKNOWN, b.EMPTY] = 1 - entering[b.UNKNOWN].sum()

    table = np.zeros((b.EXIT + 1, *entering.shape))
    table[[b.OPEN, b.BLOWN]] = entering
    table[b.WALL, :, BLOCKED] = 1
    table[[b.MONOLITH, b.EXIT], :, BORDER] = 1
    table[b.UNKNOWN] = 0.6 * entering + 0.4 * table[b.WALL]
    return table.reshape(-1, BORDER + 1)


def information(board: b.Board, maps: Hypotheses, weights: np.ndarray) -> np.ndarray:
    """Returns, for each move, the mutual information of its outcome and the hypothesis, in nats."""
    table = _outcome_table(board)
    side = np.where(board.inner[:, maps.cell, 0], maps.side[:, maps.cell, maps.index], b.MONOLITH)
    case = side * b.NUM_KINDS + maps.kind[board.neighbour[:, maps.cell], maps.index]
    chances = np.stack([np.bincount(cases, weights, len(table)) for cases in case])
    return entr(chances @ table).sum(-1) - chances @ entr(table).sum(-1)
