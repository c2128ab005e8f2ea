"""Where the player may be: a beam of hypotheses, each a cell with the notes that led there.

Shapes: H hypotheses, C cells of the canvas, D channels of memory.
"""

from typing import NamedTuple

import numpy as np

from maze_jax.agents.explorer import grid
from maze_jax.agents.explorer.compiled import CompiledNetwork
from maze_jax.agents.explorer.network import DIRECTIONS, Memory, Note
from maze_jax.agents.hearing import Context
from maze_jax.aliases import Tree
from maze_jax.env.cells import ALL_ACTIONS
from maze_jax.trees import take

NO_NOTE = -1
_CONTRADICTION = -16.0  # A log-probability. It is finite so that a belief is never empty.


class Step(NamedTuple):
    """An action, the context in which it was taken, and the sentence that answered it."""

    context: Context
    action: int
    sentence: int
    true_cell: int | None = None  # Only for measuring what the search loses.


class Belief(NamedTuple):
    """Hypotheses, the likeliest first.

    Attributes:
        log_weight: [H], with 0 for the likeliest.
        cell: [H].
        memory: each one's `Memory`.
        heard: int8 [H, C, actions], the last sentence noted at each cell for each action.
        ended: int16 [H, C, actions], where each ended, if it has been noted since the inventory last changed.
    """

    log_weight: np.ndarray
    cell: np.ndarray
    memory: Memory
    heard: np.ndarray
    ended: np.ndarray

    @property
    def probability(self) -> np.ndarray:
        weight = np.exp(self.log_weight)
        return weight / weight.sum()


def blank_belief(cells: np.ndarray, side: int, channels: int) -> Belief:
    """Returns equally likely hypotheses in these cells, with no notes."""
    shape = len(cells), side * side
    frame = np.zeros((*shape, channels), np.float32)
    links = np.full((*shape, DIRECTIONS), side * side, np.int32)
    return Belief(
        log_weight=np.zeros(len(cells), np.float32),
        cell=cells.astype(np.int32),
        memory=Memory(frame, links),  # type: ignore[arg-type]
        heard=np.full((*shape, len(ALL_ACTIONS)), NO_NOTE, np.int8),
        ended=np.full((*shape, len(ALL_ACTIONS)), NO_NOTE, np.int16),
    )


def first_belief(context: Context, side: int, channels: int) -> Belief:
    return blank_belief(grid.cell_index(context.start, side)[None], side, channels)


def update(network: CompiledNetwork, belief: Belief, step: Step, beam: int, margin: float) -> tuple[Belief, float]:
    """Extends each hypothesis by each cell that the step may have ended in, and keeps the likeliest.

    Returns the new belief, which may reuse the old one's arrays, and the probability that the sentence had.
    """
    log_joint_HC = _log_joint(network, belief, step)
    evidence = float(belief.probability @ np.exp(log_joint_HC).sum(1))
    log_weight_HC = log_joint_HC + belief.log_weight[:, None]
    if step.true_cell is not None:
        log_weight_HC[:, np.arange(log_weight_HC.shape[1]) != step.true_cell] = -np.inf
    log_weight = log_weight_HC.ravel() - log_weight_HC.max()
    likely = np.flatnonzero(log_weight >= -margin)
    kept = likely[np.argsort(-log_weight[likely], kind="stable")[:beam]]
    parents, next_cells = np.divmod(kept.astype(np.int32), log_weight_HC.shape[1])

    # Most steps only confirm each hypothesis, and then the large arrays need no copy.
    children = belief if np.array_equal(parents, np.arange(len(belief.cell))) else take(belief, parents)
    _add_notes(network, children, step, next_cells)
    return children._replace(log_weight=log_weight[kept], cell=next_cells), evidence


def _log_joint(network: CompiledNetwork, belief: Belief, step: Step) -> np.ndarray:
    """Returns for each hypothesis the log-probability of hearing the sentence and ending in each cell, as [H, C]."""
    place = np.arange(len(belief.cell)), belief.cell, step.action
    log_joint_HC = np.full(belief.ended.shape[:2], -np.inf, np.float32)
    # The game has no chance in it: with the same inventory, the same action in the same cell does the same.
    known = np.flatnonzero(belief.ended[place] != NO_NOTE)
    agrees = belief.heard[place][known] == step.sentence
    log_joint_HC[known, belief.ended[place][known]] = np.where(agrees, 0, _CONTRADICTION)
    new = np.flatnonzero(belief.ended[place] == NO_NOTE)
    if len(new):
        log_joint_HC[new] = network.log_joint(belief.memory, belief.cell, new, step.context, step.action, step.sentence)
    return log_joint_HC


def _add_notes(network: CompiledNetwork, belief: Belief, step: Step, next_cells: np.ndarray) -> None:
    """Writes the step into each hypothesis, in place. The arrays are too large to copy twice."""
    rows = np.arange(len(next_cells))
    frame = np.asarray(belief.memory.frame)
    links = np.asarray(belief.memory.links)
    belief.ended[rows, belief.cell, step.action] = next_cells
    moved = np.flatnonzero(next_cells != belief.cell)
    links[moved, belief.cell[moved], step.action % DIRECTIONS] = next_cells[moved]

    # As in training, a note that repeats the last one at its place adds nothing.
    new = np.flatnonzero(belief.heard[rows, belief.cell, step.action] != step.sentence)
    belief.heard[rows, belief.cell, step.action] = step.sentence
    if not len(new):
        return
    columns: Tree = np.broadcast_arrays(
        belief.cell[new], np.int32(step.action), np.int32(step.sentence), next_cells[new]
    )
    cells_HN, values_HND = network.write(Note(*columns))
    for cells, values in zip(cells_HN.T, values_HND.swapaxes(0, 1), strict=True):
        inside = cells < frame.shape[1]
        frame[new[inside], cells[inside]] += values[inside]
