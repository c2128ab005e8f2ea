"""A table of hypotheses, each a current cell and the partial map that it implies."""

import dataclasses
import functools

import numpy as np

from maze_jax.game.filter import board as b


@dataclasses.dataclass
class Hypotheses:
    """Arrays whose last axis is the hypothesis, so that work on a cell's neighbours copies whole rows.

    A map and the history give one path, so two hypotheses that have split never become equal again.

    Attributes:
        cell: Where the player stands.
        kind: [cell], what each cell holds.
        side: [direction, cell], what each side is.
        successor: [cell], where a river flows or a pit leads.
        predecessor: [cell], the inverse of `successor`.
        region: [cell], a label shared by land cells that open sides join, or by a known stretch of river.
        loops: How many open sides closed a loop over land.
        whole_rivers: How many rivers are known from source to mouth.
        log_links: The log probability that the known pits lead where they do.
    """

    cell: np.ndarray
    kind: np.ndarray
    side: np.ndarray
    successor: np.ndarray
    predecessor: np.ndarray
    region: np.ndarray
    loops: np.ndarray
    whole_rivers: np.ndarray
    log_links: np.ndarray

    @classmethod
    def blank(cls, board: b.Board, cells: np.ndarray) -> "Hypotheses":
        """Returns one hypothesis with an empty map for each of `cells`."""
        size = len(cells)
        shape = (board.cells, size)
        cell_type = np.min_scalar_type(-board.cells)
        return cls(
            cell=cells,
            kind=np.zeros(shape, np.int8),
            side=np.zeros((4, *shape), np.int8),
            successor=np.full(shape, b.NOWHERE, cell_type),
            predecessor=np.full(shape, b.NOWHERE, cell_type),
            region=np.repeat(np.arange(board.cells, dtype=cell_type)[:, None], size, axis=1),
            loops=np.zeros(size, int),
            whole_rivers=np.zeros(size, int),
            log_links=np.zeros(size),
        )

    def __len__(self) -> int:
        return len(self.cell)

    @property
    def index(self) -> np.ndarray:
        """The number of each hypothesis, with which `array[cells, index]` reads one cell of each."""
        return np.arange(len(self))

    def take(self, index: np.ndarray) -> "Hypotheses":
        """Returns a copy of the hypotheses with these numbers, which may repeat."""
        return Hypotheses(**{name: array.take(index, axis=-1) for name, array in vars(self).items()})

    def where(self, possible: np.ndarray) -> "Hypotheses":
        """Returns the possible hypotheses, without a copy if all are."""
        return self if possible.all() else self.take(np.flatnonzero(possible))


def count(mask: np.ndarray) -> np.ndarray:
    """Returns how many cells or sides of each hypothesis a mask holds."""
    return mask.reshape(-1, mask.shape[-1]).sum(0, dtype=np.int32)


def count_sides(mask: np.ndarray) -> np.ndarray:
    """Returns how many of each cell's four sides a mask holds."""
    return mask.view(np.int8).sum(0, dtype=np.int8)


class Survey:
    """Masks of the cells and sides of some hypotheses, which the prior and the planner share."""

    def __init__(self, board: b.Board, maps: Hypotheses) -> None:
        self.board = board
        self.maps = maps
        self.unknown = maps.kind == b.UNKNOWN
        self.river = maps.kind >= b.SOURCE
        self.land = ~self.unknown & ~self.river
        self.objects = (maps.kind >= b.KEY) & (maps.kind <= b.PACK)
        self.flowing = self.river & (maps.kind != b.MOUTH)
        self.untried = maps.side == b.UNKNOWN
        self.walls = (maps.side == b.WALL) | (maps.side == b.BLOWN)
        # The loose ends of the known stretches of river: upstream a head, and downstream a tail.
        self.heads = (maps.kind > b.SOURCE) & (maps.predecessor == b.NOWHERE)
        self.tails = self.flowing & (maps.successor == b.NOWHERE)

    def behind(self, mask: np.ndarray) -> np.ndarray:
        """Returns, for each side, whether the cell behind it is in a mask of cells."""
        return mask[self.board.neighbour] & self.board.inner

    @functools.cached_property
    def same_region(self) -> np.ndarray:
        """The sides between cells that are known to be joined."""
        return (self.maps.region[self.board.neighbour] == self.maps.region) & self.board.inner

    @functools.cached_property
    def ways_on(self) -> np.ndarray:
        """For each cell, the number of unknown neighbours that no known wall hides."""
        return count_sides(self.behind(self.unknown) & ~self.walls)

    @functools.cached_property
    def closed_sides(self) -> np.ndarray:
        """For each cell, the number of sides that are walls or border."""
        return count_sides(self.walls | ~self.board.inner)

    @functools.cached_property
    def joinable(self) -> np.ndarray:
        """The sides across which two loose ends of river could join."""
        meeting = (self.tails & self.behind(self.heads)) | (self.heads & self.behind(self.tails))
        return meeting & ~self.same_region & ~self.walls
