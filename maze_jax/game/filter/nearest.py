"""A cheaper planner for large boards: walk to the nearest useful action, as the best hypothesis has it."""

import collections

import numpy as np

from maze_jax.game.filter import board as b
from maze_jax.game.filter.hypotheses import Hypotheses
from maze_jax.game.filter.observations import Inventory


def nearest_action(board: b.Board, maps: Hypotheses, inventory: Inventory) -> str | None:
    """Returns the first action of a breadth-first search, or None if nothing is left to try."""
    known = _KnownMap(board, maps, inventory)
    start = int(maps.cell[0])
    # For each cell that was reached, the first action of the way there.
    first: dict[int, str | None] = {start: None}
    queue = collections.deque([start])
    any_untried = None
    refill = None
    walls = []
    while queue:
        cell = queue.popleft()
        for direction, word in enumerate(b.DIRECTIONS):
            action = first[cell] or word
            if known.is_goal(cell, direction):
                return action
            side = known.side[direction, cell]
            if side == b.WALL:
                walls.append((board.neighbour[direction, cell], first[cell] or f"bomb_{word}"))
            end = known.end_of_move(cell, direction)
            if end == b.NOWHERE:
                any_untried = any_untried or action
                continue
            if end != cell and known.kind[end] == b.PACK:
                refill = refill or action
            if end not in first:
                first[end] = action
                queue.append(end)

    if any_untried or not inventory.pack_size:
        return any_untried
    if not inventory.grenades:
        return refill
    return next((action for beyond, action in walls if beyond not in first and known.kind[beyond] < b.PIT), None)


class _KnownMap:
    """The best hypothesis, read one move at a time."""

    def __init__(self, board: b.Board, maps: Hypotheses, inventory: Inventory) -> None:
        self.kind = maps.kind[:, 0]
        self.side = maps.side[..., 0]
        self._successor = maps.successor[:, 0]
        self._neighbour = board.neighbour
        self._afloat = b.BOAT in inventory.taken
        self._wanted = set(board.objects) - inventory.taken
        self._can_leave = self._wanted <= {b.BOAT, b.PACK}
        if b.KEY in self._wanted:
            self._wanted.discard(b.CHEST)
        self._exit_found = bool(np.any(self.side == b.EXIT))

    def is_goal(self, cell: int, direction: int) -> bool:
        """Returns whether a move wins, fetches an object, or may find something that is missing."""
        side = self.side[direction, cell]
        beyond = self._neighbour[direction, cell]
        if beyond == cell:
            return self._can_leave if side == b.EXIT else side == b.UNKNOWN and not self._exit_found
        if side == b.WALL or (self._can_leave and self._exit_found):
            return False
        return self.kind[beyond] == b.UNKNOWN or self.kind[beyond] in self._wanted

    def end_of_move(self, cell: int, direction: int) -> int:
        """Returns the cell on which a move ends, or NOWHERE if that is not known."""
        side = self.side[direction, cell]
        if side == b.UNKNOWN:
            return b.NOWHERE
        if side == b.EXIT:
            return cell
        if side in (b.OPEN, b.BLOWN):
            cell = self._neighbour[direction, cell]
            if self.kind[cell] == b.UNKNOWN:
                return b.NOWHERE
            if self.kind[cell] == b.PIT:
                return int(self._successor[cell])
        for _ in range(2):
            if cell != b.NOWHERE and self.kind[cell] in (b.SOURCE, b.BODY) and not self._afloat:
                cell = self._successor[cell]
        return int(cell)
