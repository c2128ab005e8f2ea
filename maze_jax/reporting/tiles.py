"""A maze as pixels, quickly enough for every step of a game. A frame is tiles copied into an array."""

import functools

import numpy as np
from matplotlib import colors, font_manager
from PIL import Image, ImageDraw, ImageFont

from maze_jax.env.cells import MOVES, Side
from maze_jax.env.maze import Maze
from maze_jax.env.picture import PLAYER_COLOUR, cell_styles

_BOARD_PIXELS = 256  # A board's longer side has at least so many, unless its tiles would then be too small.
_MIN_TILE = 12
_MAX_TILE = 96
_VIDEO_BLOCK = 16  # Video encoders want sides that are a multiple of this.
_PLAYER = np.round(255 * np.array(colors.to_rgb(PLAYER_COLOUR))).astype(np.uint8)


class TiledBoard:
    """Draws a maze once, and then the player on copies of that. Mazes with one canvas have frames of one shape."""

    def __init__(self, maze: Maze) -> None:
        canvas = np.array(maze.canvas)
        tile = int(np.clip(2 * np.ceil(_BOARD_PIXELS / 2 / canvas.max()), _MIN_TILE, _MAX_TILE))  # An even number.
        self._tile = tile
        blocks = -(-(canvas + 1) * tile // _VIDEO_BLOCK)
        self._board = np.full((*blocks * _VIDEO_BLOCK, 3), 255, np.uint8)

        ground, symbols = cell_styles(maze)
        for (row, column), symbol in symbols.items():
            self._area(self._board, row, column)[:] = _tile(tile, symbol, tuple(ground[row, column]))

        rows, columns = maze.size
        sides = np.asarray(maze.sides)[:rows, :columns]
        walls_N3 = np.argwhere((sides == Side.WALL) | (sides == Side.MONOLITH))
        steps_N2 = MOVES[walls_N3[:, 2]]
        middles_N2 = (walls_N3[:, :2] + 1) * tile + steps_N2 * tile // 2
        reaches_N2 = np.abs(steps_N2[:, ::-1]) * tile // 2 + max(tile // 20, 1)
        for top, left, bottom, right in np.hstack([middles_N2 - reaches_N2, middles_N2 + reaches_N2]).tolist():
            self._board[top:bottom, left:right] = 0

    def frame(self, row: int, column: int) -> np.ndarray:
        """Returns uint8 [height, width, 3], with a ring on the player's cell."""
        frame = self._board.copy()
        self._area(frame, row, column)[_ring(self._tile)] = _PLAYER
        return frame

    def _area(self, frame: np.ndarray, row: int, column: int) -> np.ndarray:
        """Returns a view of one cell. The board has a margin of half a tile."""
        top = row * self._tile + self._tile // 2
        left = column * self._tile + self._tile // 2
        return frame[top : top + self._tile, left : left + self._tile]


@functools.cache
def _tile(side: int, symbol: str, ground: tuple[float, ...]) -> np.ndarray:
    image = Image.new("RGB", (side, side), tuple(round(255 * share) for share in ground))
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), max(0.42 * side, 8))
    ImageDraw.Draw(image).text((side / 2, side / 2), symbol, "black", font, anchor="mm")
    return np.asarray(image)


@functools.cache
def _ring(side: int) -> tuple[np.ndarray, ...]:
    """Returns the indices of a ring's pixels. A ring leaves the cell's symbol in sight."""
    distance = np.hypot(*(np.indices((side, side)) + 0.5 - side / 2)) / side
    return np.nonzero((distance > 0.28) & (distance < 0.4))
