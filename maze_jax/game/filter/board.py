"""What the opening says of a maze, and the codes of what a map can hold."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

DIRECTIONS = ("up", "down", "left", "right")
OPPOSITE = (1, 0, 3, 2)
OFFSETS = ((-1, 0), (1, 0), (0, -1), (0, 1))

# What a cell holds. The order makes ranges of the objects, the land and the river.
UNKNOWN, EMPTY, KEY, CHEST, EXIT_KEY, BOAT, PACK, PIT, SOURCE, BODY, MOUTH = range(11)
NUM_KINDS = 11

# What a side of a cell is, if it is not UNKNOWN.
OPEN, BLOWN, WALL, MONOLITH, EXIT = range(1, 6)

# A link that is not known, in place of a cell.
NOWHERE = -1


class Board:
    """The geometry of a maze and the counts of its features. Cells are numbered in row order.

    Attributes:
        neighbour: [direction, cell], the next cell, or the cell itself at the border.
        inner: [direction, cell, 1], whether a side has a cell behind it.
        from_start: [cell, 1], the Manhattan distance from the start.
        rivers: The number of rivers, or None if the opening hides it. So are `pits` and `cycle_length`.
        objects: The kinds of object that the maze has.
    """

    def __init__(self, opening: Mapping[str, Any]) -> None:
        task = opening["task_meta"]
        rows = task["board"]["n"]
        columns = task["board"]["m"]
        self.cells = rows * columns
        self.start = task["start"]["row"] * columns + task["start"]["col"]

        cell = np.arange(self.cells)
        row, column = np.divmod(cell, columns)
        inner = np.array([row > 0, row < rows - 1, column > 0, column < columns - 1])
        self.neighbour = np.where(inner, [cell + down * columns + right for down, right in OFFSETS], cell)
        self.inner = inner[..., None]
        self.on_border = ~self.inner.all(0)
        self._row = row
        self._column = column
        self.from_start = self.manhattan_from(self.start)[:, None]

        info = opening.get("info") or {}
        self.rivers: int | None = info.get("rivers")
        self.cycle_length: int | None = info.get("pits_cycle_len")
        self.pits = None if self.cycle_length is None else self.cycle_length * info["pits_cycles"]

        optional = {"exit_key": EXIT_KEY, "boat": BOAT, "grenades": PACK}
        self.objects = [KEY, CHEST] + [kind for name, kind in optional.items() if name in opening["inventory"]]

    def manhattan_from(self, cell: int | np.ndarray) -> np.ndarray:
        """Returns the Manhattan distance from `cell` to every cell."""
        return abs(self._row[cell] - self._row) + abs(self._column[cell] - self._column)

    @functools.cached_property
    def manhattan(self) -> np.ndarray:
        """[cell, cell], every Manhattan distance. It is never needed on a large board."""
        return self.manhattan_from(np.arange(self.cells)[:, None])

    def hide_counts(self) -> None:
        """Drops the counts of rivers and pits, which cannot describe cycles of several lengths."""
        self.rivers = None
        self.pits = None
        self.cycle_length = None
