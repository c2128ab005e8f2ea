"""The game's rules, run backwards: an observation extends, splits or removes each hypothesis.

Only what the rules forbid is removed here. What the generator merely avoids is left to the prior.
"""

import numpy as np

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Hypotheses, count
from maze_jax.game.filter.observations import Observation


def observe(board: b.Board, maps: Hypotheses, seen: Observation, limit: int) -> tuple[Hypotheses, bool]:
    """Returns the hypotheses after an observation, and whether any were dropped for lack of room.

    `maps` must have the likeliest first, and may be overwritten. A pit splits them into at most `limit`.
    """
    if seen.side == b.UNKNOWN:
        return maps, False
    maps = _note_side(board, maps, seen)
    if seen.kind != b.UNKNOWN:
        maps = _note_neighbour(board, maps, seen)
    if seen.verb != "move":
        return maps, False

    if seen.side == b.OPEN:
        maps.cell = board.neighbour[seen.direction, maps.cell]
    dropped = False
    if seen.kind == b.PIT:
        maps, dropped = _fall(board, maps, limit)
    for kind in seen.drift:
        maps = _drift(board, maps, kind)
    return maps, dropped


def _note_side(board: b.Board, maps: Hypotheses, seen: Observation) -> Hypotheses:
    """Keeps the hypotheses that allow the side that was met, and writes it into their maps."""
    direction = seen.direction
    at_border = seen.side in (b.MONOLITH, b.EXIT)
    possible = board.inner[direction, maps.cell, 0] != at_border
    if at_border and seen.verb == "bomb":
        # A grenade does not tell the exit from the monolith.
        return maps.where(possible)

    known = maps.side[direction, maps.cell, maps.index]
    agrees = (known == b.UNKNOWN) | (known == seen.side)
    if seen.side == b.BLOWN:
        agrees |= known == b.WALL
    # A blown wall lets a move and a look through, but a grenade still finds it.
    if seen.verb != "bomb" and seen.side == b.OPEN:
        agrees |= known == b.BLOWN
    maps = maps.where(possible & agrees)

    index = maps.index
    known = maps.side[direction, maps.cell, index]
    side = np.where(known == b.BLOWN, b.BLOWN, seen.side)
    maps.side[direction, maps.cell, index] = side
    if not at_border:
        other = board.neighbour[direction, maps.cell]
        maps.side[b.OPPOSITE[direction], other, index] = side
        joined = maps.region[maps.cell, index] == maps.region[other, index]
        on_land = maps.kind[maps.cell, index] < b.SOURCE
        maps.loops += (known == b.UNKNOWN) & (side == b.OPEN) & joined & on_land
    return maps


def _note_neighbour(board: b.Board, maps: Hypotheses, seen: Observation) -> Hypotheses:
    """Keeps the hypotheses that allow what the next cell holds, and writes it into their maps."""
    allowed = np.zeros(b.NUM_KINDS, bool)
    allowed[[b.UNKNOWN, seen.kind]] = True
    if seen.kind == b.EMPTY:
        allowed[list(seen.read_as_empty)] = True
    other = board.neighbour[seen.direction, maps.cell]
    maps = maps.where(allowed[maps.kind[other, maps.index]])

    index = maps.index
    other = board.neighbour[seen.direction, maps.cell]
    known = maps.kind[other, index]
    maps.kind[other, index] = np.where(known == b.UNKNOWN, seen.kind, known)
    if seen.kind < b.SOURCE:
        on_land = maps.kind[maps.cell, index] < b.SOURCE
        never_a_wall = maps.side[seen.direction, maps.cell, index] == b.OPEN
        _join_regions(maps, np.where(on_land & never_a_wall, other, maps.cell))
    return maps


def _join_regions(maps: Hypotheses, other: np.ndarray) -> None:
    """Gives the region of the cell `other` the label of the current cell."""
    index = maps.index
    np.copyto(maps.region, maps.region[maps.cell, index], where=maps.region == maps.region[other, index])


def _follow_link(maps: Hypotheses, target: np.ndarray, kind: int) -> None:
    """Notes that the current cell leads to `target`, a cell of this kind, and moves there."""
    index = maps.index
    maps.successor[maps.cell, index] = target
    maps.predecessor[target, index] = maps.cell
    maps.kind[target, index] = kind
    maps.cell = target


def _drift(board: b.Board, maps: Hypotheses, kind: int) -> Hypotheses:
    """Carries the player one cell downstream, to a cell of this kind, in every way that is possible."""
    index = maps.index
    successor = maps.successor[maps.cell, index]
    targets = board.neighbour[:, maps.cell]
    target_kind = maps.kind[targets, index]
    # The region rules out a river that flows into itself, and the border, whose neighbour is the cell itself.
    free = (maps.predecessor[targets, index] == b.NOWHERE) & (
        maps.region[targets, index] != maps.region[maps.cell, index]
    )
    possible = np.where(successor == b.NOWHERE, free, targets == successor)
    possible &= (target_kind == b.UNKNOWN) | (target_kind == kind)
    parent, direction = np.nonzero(possible.T)
    target = targets[direction, parent]

    maps = maps.take(parent)
    _join_regions(maps, target)
    _follow_link(maps, target, kind)
    stretch = maps.region == maps.region[maps.cell, maps.index]
    whole = (stretch & (maps.kind == b.SOURCE)).any(0) & (stretch & (maps.kind == b.MOUTH)).any(0)
    maps.whole_rivers += whole & (successor[parent] == b.NOWHERE)
    return maps


def _fall(board: b.Board, maps: Hypotheses, limit: int) -> tuple[Hypotheses, bool]:
    """Sends the player to every cell where the next pit can be. Also returns whether `limit` cut that short."""
    if not len(maps):
        return maps, False
    chance = _next_pit_chances(board, maps)
    parent, target = np.nonzero(chance.T)
    dropped = len(parent) > limit
    parent = parent[:limit]
    target = target[:limit]

    maps = maps.take(parent)
    maps.log_links += np.log(chance[target, parent])
    _follow_link(maps, target, b.PIT)
    return maps, dropped


def _next_pit_chances(board: b.Board, maps: Hypotheses) -> np.ndarray:
    """Returns, for each cell, the chance that the current pit leads there, given that the cell is a pit."""
    index = maps.index
    cells = np.arange(board.cells)[:, None]
    pits = maps.kind == b.PIT
    heads = pits & (maps.predecessor == b.NOWHERE)
    unknown = maps.kind == b.UNKNOWN

    if not board.pits or not board.cycle_length:
        # The opening hid the counts, so chains of pits may have any length.
        chance = (unknown | heads) / (count(heads) + 1)
    else:
        # The known chain of pits that ends here: its first pit, and its length.
        first = maps.cell
        length = np.ones(len(maps), int)
        for _ in range(board.cycle_length - 1):
            before = maps.predecessor[first, index]
            first = np.where(before == b.NOWHERE, first, before)
            length += before != b.NOWHERE
        # Another chain can follow if the two fit into one cycle.
        reached = np.where(heads, cells, b.NOWHERE)
        other_length = np.zeros(heads.shape, int)
        for _ in range(board.cycle_length):
            other_length += reached != b.NOWHERE
            reached = np.where(reached == b.NOWHERE, b.NOWHERE, maps.successor[reached, index])
        fits = heads & (cells != first) & (length + other_length <= board.cycle_length)
        unplaced = np.maximum(board.pits - count(pits), 0)
        chance = (fits | (unknown & (unplaced > 0))) / np.maximum(count(fits) + unplaced, 1)
        chance = np.where(length == board.cycle_length, cells == first, chance)

    successor = maps.successor[maps.cell, index]
    return np.where(successor == b.NOWHERE, chance, cells == successor)
