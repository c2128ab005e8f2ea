"""Drawing a walk: alone, or beside a model's frames and its belief. Shapes: F frames, H by W places, D width."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from maze_jax.env import picture
from maze_jax.env.cells import MOVES, Side, Tile, is_arrow
from maze_jax.env.maze import Maze

_TITLES = ("True walk", "Latent frame", "Model's belief")
_PLAYER = Line2D([], [], color=picture.PLAYER_COLOUR, marker="o", label="walk and player")


class Film(NamedTuple):
    """Each field has an entry for each frame."""

    mazes: Sequence[Maze]
    cells: np.ndarray
    titles: Sequence[str]
    frames_FHWD: np.ndarray | None
    beliefs: np.ndarray | None


def film_figure(film: Film, frames: Sequence[int]) -> Figure:
    """One frame has its views in a row. Several have a column each."""
    views, is_strip = 1 + (film.frames_FHWD is not None) + (film.beliefs is not None), len(frames) > 1
    rows, columns = (views, len(frames)) if is_strip else (1, views)
    side, aspect = 2.6 if is_strip else 3.5, float(np.clip(film.mazes[0].size[0] / film.mazes[0].size[1], 0.3, 1.5))
    size = 0.9 + side * columns, 1.2 + rows * (0.3 + side * aspect)
    figure = Figure(figsize=size, dpi=90 / picture.scale(film.mazes[0]) ** (0.5 / views), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).reshape(views, -1)
    colours = None if film.frames_FHWD is None else _colours(film.frames_FHWD)
    for index, own in zip(frames, panels.T, strict=True):
        _draw(film, own, index, colours)
        (own[0].set_title if is_strip else figure.suptitle)(film.titles[index], parse_math=False)
    for view, name in zip(panels, _TITLES * (views > 1), strict=False):
        view[0].set(**({"ylabel": f"{name}\nRow"} if is_strip else {"title": name}))
    bars = {
        "gray": "Brightness: change from the usual state\n(hue: principal components)",
        "Oranges": "Probability",
    }
    for view, (colour_map, label) in zip(panels[1:], bars.items(), strict=False):
        figure.colorbar(ScalarMappable(Normalize(0, 1), colour_map), ax=list(view), shrink=0.8, pad=0.02).set_label(
            label, size=8
        )
    picture.add_legend(figure, film.mazes[0], [_PLAYER])
    return figure


def _draw(film: Film, panels: np.ndarray, index: int, colours_FHW3: np.ndarray | None) -> None:
    maze, cells, size = film.mazes[index], film.cells[: index + 1], 20 * picture.scale(film.mazes[0])
    picture.draw_maze(panels[0], maze)
    picture.draw_start(panels[0], maze)
    line = np.array([cells[0], *(cell for pair in itertools.pairwise(cells) for cell in _way(maze, *pair))])
    panels[0].plot(*line.T[::-1], color=picture.PLAYER_COLOUR, linewidth=size / 8, alpha=0.45)
    panels[0].plot(*cells[-1, ::-1], "o", color=picture.PLAYER_COLOUR, markersize=size, alpha=0.75)
    if colours_FHW3 is not None:
        rows, columns = np.asarray(maze.size) - 0.5
        panels[1].imshow(colours_FHW3[index], extent=(-0.5, columns, rows, -0.5), interpolation="nearest")
        picture.label_axes(panels[1], maze)
    if film.beliefs is not None:
        panels[2].imshow(film.beliefs[index], cmap="Oranges", vmin=0, vmax=1)
        picture.draw_maze(panels[2], maze, ground=False)


def _way(maze: Maze, start: np.ndarray, end: np.ndarray) -> list[np.ndarray]:
    """The cells that one action leads through, down any river. A jump from a pit breaks the line."""
    for first in (start, *(start + MOVES)[np.asarray(maze.sides)[*start] == Side.OPEN]):
        way = [first]
        while len(way) < 3 and is_arrow(tile := maze.tiles[*way[-1]]):
            way.append(way[-1] + MOVES[tile - Tile.RIVER])
        if np.array_equal(way[-1], end):
            return way
    return [np.full(2, np.nan), end]


def _colours(frames_FHWD: np.ndarray) -> np.ndarray:
    """The hue is the first three principal components. A place is bright where it departs from its usual state."""
    rows = frames_FHWD.reshape(-1, frames_FHWD.shape[-1])
    rows = np.pad(rows - rows.mean(0), ((0, 3), (0, 3)))  # So that there are always three.
    components = (rows @ np.linalg.svd(rows, full_matrices=False)[2][:3].T)[:-3]
    hues = (components - components.min(0)) / (np.ptp(components, axis=0) + 1e-9)
    change = np.linalg.norm(frames_FHWD - np.median(frames_FHWD, 0), axis=-1, keepdims=True)
    change /= change.max() + 1e-9
    return np.clip(0.6 * hues.reshape(*frames_FHWD.shape[:-1], 3) + 0.6 * change, 0, 1)
