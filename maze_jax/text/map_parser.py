"""From map texts to mazes, many at once. Shapes: N maps of C cells; a flat index counts the cells of all maps."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from maze_jax.env import bitboards
from maze_jax.env.cells import MAX_PITS, Side, Tile, is_arrow
from maze_jax.env.maze import Maze
from maze_jax.errors import InputError
from maze_jax.text.map_text import PLAYER, SPACE, SYMBOLS, MapFault, MapText

_CODES = SYMBOLS + PLAYER
_CODE_OF_BYTE = np.zeros(256, np.int8)
_CODE_OF_BYTE[list(_CODES.encode())] = np.arange(len(_CODES))
_PLAYER = len(SYMBOLS)
_UNPAIRED = "with several cycles of pits a drawn map does not say which pits pair up; the game's bundle file does"


class BadMap(MapFault):
    """The first faulty one of many maps."""

    def __init__(self, row: int, cause: str, cells: Sequence[tuple[int, int]] = ()) -> None:
        super().__init__(cause, cells=cells)
        self.row = row


def parse_maps(maps: Sequence[MapText]) -> Maze:
    """Parses maps of one size into a stack of NumPy arrays."""
    count = len(maps)
    rows, columns = maps[0].size
    text = "".join([each.text for each in maps]).encode()
    characters = np.frombuffer(text, np.uint8).reshape(count, 2 * rows + 1, -1)[..., 1:]
    parser = _Parser(_sides(characters), _CODE_OF_BYTE[characters[:, 1::2, 2::4]])
    parser.check_counts()
    parser.uncover_player()
    parser.check_rivers()
    pits = parser.pits()
    if parser.faults:
        raise min(parser.faults, key=lambda fault: fault.row)
    start = np.stack(np.divmod(parser.starts_N % parser.cells, columns), 1).astype(np.int32)
    size = np.tile(np.array([rows, columns], np.int32), (count, 1))
    board = count, rows, columns
    arrays: list[Any] = [parser.sides.reshape(*board, 4), parser.tiles.reshape(board), size, start, pits]
    return Maze(*arrays)


def check_rivers(sides_HW4: np.ndarray, tiles_HW: np.ndarray) -> None:
    """Refuses faulty rivers on one board that was not read from a map."""
    parser = _Parser(sides_HW4[None], tiles_HW[None])
    parser.check_rivers()
    if parser.faults:
        raise InputError(str(parser.faults[0]))


def _sides(characters: np.ndarray) -> np.ndarray:
    above = (characters[:, ::2, 2::4] == SPACE).astype(np.int8) + np.int8(Side.WALL)
    beside = (characters[:, 1::2, ::4] == SPACE).astype(np.int8) + np.int8(Side.WALL)
    for border in (above[:, :: above.shape[1] - 1], beside[..., :: beside.shape[2] - 1]):
        border[:] = np.where(border == int(Side.OPEN), int(Side.EXIT), int(Side.MONOLITH))
    return np.stack([above[:, :-1], above[:, 1:], beside[..., :-1], beside[..., 1:]], -1)


class _Parser:
    """Works on flat arrays. A fault does not stop it, since an earlier map may have one that is found later."""

    def __init__(self, sides: np.ndarray, codes: np.ndarray) -> None:
        count, rows, self.columns = codes.shape
        self.cells = rows * self.columns
        self.faults: list[BadMap] = []
        self.offsets = np.array(bitboards.offsets((rows, self.columns)))
        self.sides = sides.reshape(-1, 4)
        self.tiles = np.where(codes == _PLAYER, 0, codes).ravel()
        self.codes = codes.ravel()
        codes = codes.reshape(count, -1)
        self.maps = np.arange(count)
        self.starts_N = self.maps * self.cells + np.argmax(codes == _PLAYER, 1)
        # Each symbol's counts lie together in memory, since NumPy is slow along short rows.
        bins = codes * np.intp(count) + self.maps[:, None]
        self.counts = np.bincount(bins.ravel(), minlength=count * len(_CODES)).reshape(-1, count).T

    def check_counts(self) -> None:
        is_exit = self.sides == int(Side.EXIT)
        exits = np.count_nonzero(is_exit.reshape(len(self.maps), -1), 1)
        gaps = "the map has {} gaps in its outer wall, but a maze has one exit; is a line ragged?"
        self._refuse(self.maps, exits > 1, lambda row: gaps.format(exits[row]), np.flatnonzero(is_exit) // 4)
        self._refuse(self.maps, self.counts[:, _PLAYER] == 0, lambda row: "the map has no S (the player)")
        for symbol in "SKTE123456789":
            counts = self.counts[:, _CODES.index(symbol)]
            many = np.flatnonzero(counts > 1)
            if many.size:
                amount = "two" if counts[many[0]] == 2 else counts[many[0]]
                cause = _UNPAIRED if symbol.isdigit() else "may have only one"
                at = np.flatnonzero(self.codes == _CODES.index(symbol))
                self._add_fault(int(many[0]), f"the map has {amount} {symbol}, but {cause}", at)

    def uncover_player(self) -> None:
        """Infers the tile that S hides, from an arrow that points at it or a gap in the pits' numbers."""
        fed = np.zeros(len(self.tiles), bool)
        fed[self._flows()[2]] = True
        is_open = self.sides[self.starts_N] == int(Side.OPEN)
        beyond = self.starts_N[:, None] + self.offsets * is_open
        lone_mouths = is_open & (self.tiles[beyond] == int(Tile.MOUTH)) & ~fed[beyond]
        river = np.where(lone_mouths.any(1), Tile.RIVER + lone_mouths.argmax(1), int(Tile.MOUTH))

        shown = self.counts[:, Tile.PIT : Tile.PIT + MAX_PITS] > 0
        numbers = np.arange(MAX_PITS, dtype=np.int8)
        missing = ~shown & (numbers[:, None] <= np.max(shown * numbers, 1, initial=1)).T
        pit = np.where(missing.sum(1) == 1, Tile.PIT + missing.argmax(1), int(Tile.EMPTY))
        self.tiles[self.starts_N] += np.where(fed[self.starts_N], river, pit) * (self.tiles[self.starts_N] == 0)

    def check_rivers(self) -> None:
        arrows, sides, targets = self._flows()

        def refuse(wrong: np.ndarray, problem: str, cells: np.ndarray = arrows) -> None:
            def cause(at: int) -> str:
                return f"the river at {divmod(int(cells[at]) % self.cells, self.columns)} {problem}"

            self._refuse(arrows // self.cells, wrong, cause, cells[wrong])

        refuse(sides == int(Side.WALL), "runs through a wall")
        refuse(sides != int(Side.OPEN), "runs off the board")
        refuse(~is_arrow(self.tiles[targets]) & (self.tiles[targets] != int(Tile.MOUTH)), "ends without a mouth")
        # Each round doubles the distance followed, so a river that still has not reached a mouth is a loop.
        onward = np.arange(len(self.tiles))
        onward[arrows] = targets
        for _ in range(self.cells.bit_length()):
            onward[arrows] = onward[onward[arrows]]
        refuse(is_arrow(self.tiles[onward[arrows]]), "loops", onward[arrows])

    def pits(self) -> np.ndarray:
        at = np.flatnonzero(self.tiles >= int(Tile.PIT))
        rows = at // self.cells
        numbers = self.tiles[at] - int(Tile.PIT)
        counts = np.bincount(rows, minlength=len(self.maps))
        cause = "the pits must be two or more, numbered from 1 without a gap"
        self._refuse(rows, (counts[rows] < 2) | (numbers >= counts[rows]), lambda _: cause, at)
        found = np.stack(np.divmod(at % self.cells, self.columns), -1)
        pits = np.zeros((len(self.maps), MAX_PITS, 2), np.int16)
        pits[rows[numbers == 0]] = found[numbers == 0, None]  # The first pit also pads the list.
        pits[rows, numbers] = found
        return pits

    def _flows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each arrow's cell, the side that it points at, and the cell beyond: its own, if that side is shut."""
        arrows = np.flatnonzero(is_arrow(self.tiles))
        directions = self.tiles[arrows] - int(Tile.RIVER)
        sides = self.sides[arrows, directions]
        return arrows, sides, arrows + self.offsets[directions] * (sides == int(Side.OPEN))

    def _refuse(self, rows: np.ndarray, wrong: np.ndarray, cause: Callable[[int], str], at: ArrayLike = ()) -> None:
        """Notes the first fault.

        `rows` has the map of each entry of `wrong`, and `at` the flat indices of the faulty cells.
        """
        if wrong.any():
            first = int(wrong.argmax())
            self._add_fault(int(rows[first]), cause(first), at)

    def _add_fault(self, row: int, cause: str, at: ArrayLike) -> None:
        """Keeps those of the flat indices that lie in this map."""
        maps, cells = np.divmod(np.asarray(at, int), self.cells)
        places = [divmod(cell, self.columns) for cell in cells[maps == row].tolist()]
        self.faults.append(BadMap(row, cause, places))
