"""Grids as pictures and animations. Each symbol is a coloured tile with its character on it."""

import functools
from collections.abc import Iterator, Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.colors import is_color_like, to_rgb
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from maze_jax.errors import InputError
from maze_jax.plot_style import COLUMN_INCHES, TEXT_POINTS, new_figure
from maze_jax.reporting.pictures import animation
from maze_jax.reporting.scene import MAX_FRAMES

_BOARD_PIXELS = 400
_MIN_TILE, _MAX_TILE = 4, 32
_MARGIN = 12
_TEXT_HEIGHT = 24
_WRONG = (220, 30, 30)
_STILL_FRAMES = 3


def pixels(
    grid_HW: np.ndarray, symbols: str, colors: Mapping[str, str] | None = None, wrong_HW: np.ndarray | None = None
) -> np.ndarray:
    """Returns a grid as uint8 [height, width, 3]. The cells that `wrong_HW` marks get a red frame."""
    size = int(np.clip(_BOARD_PIXELS // max(grid_HW.shape), _MIN_TILE, _MAX_TILE))
    tiles = _tiles(symbols, tuple((colors or {}).items()), size)[np.asarray(grid_HW)]
    if wrong_HW is not None:
        edge = max(1, size // 10)
        is_frame = np.pad(np.zeros((size - 2 * edge,) * 2, bool), edge, constant_values=True)
        tiles[wrong_HW[:, :, None, None] & is_frame] = _WRONG
    return tiles.transpose(0, 2, 1, 3, 4).reshape(size * len(grid_HW), -1, 3)


def animate(
    panels: Mapping[str, np.ndarray], actions: Sequence[str], symbols: str, colors: Mapping[str, str] | None = None
) -> bytes:
    """Returns a GIF of walks side by side.

    Args:
        panels: titles, each with its grids [T + 1, H, W]. A cell that differs from the first panel's is framed in red.
        actions: the names of the T actions.
        symbols: the character of each index.
        colors: a Matplotlib colour for any of the symbols.
    """
    if len(actions) > MAX_FRAMES:
        raise InputError(f"the walk has {len(actions):,} actions, but an animation takes {MAX_FRAMES:,}")

    def frames() -> Iterator[Image.Image]:
        for step in range(len(actions) + 1):
            boards = _boards(panels, step, symbols, colors)
            height, width, _ = boards[0].shape
            column = max(width, 160) + _MARGIN
            image = Image.new("RGB", (_MARGIN + column * len(boards), height + 2 * _TEXT_HEIGHT + _MARGIN), "white")
            draw = ImageDraw.Draw(image)
            for index, (title, board) in enumerate(zip(panels, boards, strict=True)):
                draw.text((_MARGIN + index * column, 6), title, "black", _font(14))
                image.paste(Image.fromarray(board), (_MARGIN + index * column, _TEXT_HEIGHT + 4))
            draw.text((_MARGIN, height + _TEXT_HEIGHT + 10), _caption(actions, step), "black", _font(14))
            yield image

    return animation(frames(), len(actions) + 1)


def figure(
    panels: Mapping[str, np.ndarray], actions: Sequence[str], symbols: str, colors: Mapping[str, str] | None = None
) -> Figure:
    """Returns a few evenly spaced frames of each panel in a row. The arguments are those of `animate`."""
    steps = np.unique(np.linspace(0, len(actions), _STILL_FRAMES).round().astype(int))
    rows, columns = next(iter(panels.values())).shape[1:]
    inches = COLUMN_INCHES / max(len(steps), 2)
    still = new_figure(len(panels) * inches * min(rows / columns, 2) + 0.2)
    axes = still.subplots(len(panels), len(steps), squeeze=False)
    for column, step in zip(axes.T, steps, strict=True):
        column[0].set_title(_caption(actions, step), fontsize=TEXT_POINTS)
        for panel, board in zip(column, _boards(panels, step, symbols, colors), strict=True):
            panel.imshow(board)
            panel.set(xticks=[], yticks=[])
    for panel, title in zip(axes[:, 0], panels, strict=True):
        panel.set_ylabel(title, fontsize=TEXT_POINTS, parse_math=False)
    return still


def _boards(
    panels: Mapping[str, np.ndarray], step: int, symbols: str, colors: Mapping[str, str] | None
) -> list[np.ndarray]:
    grids = [np.asarray(frames[step]) for frames in panels.values()]
    return [pixels(grid, symbols, colors, grid != grids[0]) for grid in grids]


def _caption(actions: Sequence[str], step: int) -> str:
    return f"Action {step}: {actions[step - 1]}" if step else "Start"


@functools.cache
def _tiles(symbols: str, colors: tuple[tuple[str, str], ...], size: int) -> np.ndarray:
    """Returns each symbol's picture, as uint8 [symbols, size, size, 3]."""
    for symbol, color in colors:
        if not is_color_like(color):
            raise InputError(f"the world's `colors` gives {symbol!r} the unknown colour {color!r}")
    given = {" ": "#fafafa", "#": "#4a4f59", **dict(colors)}
    palette = matplotlib.colormaps["tab20"]
    tiles = []
    for index, symbol in enumerate(symbols):
        ground = np.array(to_rgb(given.get(symbol, palette(index % palette.N))))
        tile = Image.new("RGB", (size, size), tuple(np.round(255 * ground).astype(int).tolist()))
        if symbol != "#" and size >= 10:
            ink = "black" if ground @ (0.3, 0.6, 0.1) > 0.55 else "white"
            ImageDraw.Draw(tile).text((size / 2, size / 2), symbol, ink, _font(round(0.65 * size)), anchor="mm")
        tiles.append(np.asarray(tile))
    return np.stack(tiles)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(font_manager.findfont("DejaVu Sans")), size)
