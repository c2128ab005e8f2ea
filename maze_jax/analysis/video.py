"""The pseudo-video: a true walk beside a model's frames and its belief. Shapes: F frames, H by W places, D width."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

from maze_jax.analysis import pictures
from maze_jax.analysis.probes import frame_shape
from maze_jax.data.walks import Walk, take
from maze_jax.env.maze import Maze
from maze_jax.models.parameters import Parameters
from maze_jax.tasks.predictor import Predictor

_TITLES = ("True walk", "Latent frame", "Model's belief")


class Film(NamedTuple):
    """The frames as RGB and, if the model has one, its belief over the board at each."""

    colours_FHW3: np.ndarray
    beliefs: np.ndarray | None


def film(predictor: Predictor, parameters: Parameters, walks: Walk) -> Film:
    """Of a table with one walk."""
    frame_shape(predictor, walks)

    def look(parameters: Parameters, walk: Walk) -> tuple[Any, Any]:
        model, example = predictor.blueprint.bind(parameters), predictor.encode(walk)
        beliefs = jax.lax.map(
            lambda length: model.belief(example.replace(length=length)), jnp.arange(len(walk.actions) + 1)
        )
        return model.frames(example), beliefs

    frames, beliefs = jax.device_get(jax.jit(look)(parameters, take(walks, 0)))
    # A canvas may be larger than the board. Its last walls lie one cell beyond.
    on_board = np.all(frames.cells < walks.maze.size[0], -1)
    rows, columns = on_board.any(1).sum() + 1, on_board.any(0).sum() + 1
    return Film(_colours(np.asarray(frames.values, np.float32)[:, :rows, :columns]), beliefs)


def scenes(maze: Maze, cells: np.ndarray, titles: Sequence[str], made: Film) -> Iterator[Figure]:
    """A figure for each frame."""
    for index, title in enumerate(titles):
        figure = Figure(figsize=(3.2 * (2 + (made.beliefs is not None)), 0.8 + 3 * _aspect(maze)), dpi=90)
        panels = figure.subplots(1, 2 + (made.beliefs is not None))
        figure.subplots_adjust(0.01, 0.02, 0.99, 1 - 0.75 / figure.get_figheight(), 0.05)
        _draw(panels, maze, cells, made, index)
        for axes, name in zip(panels, _TITLES, strict=False):
            axes.set_title(name, size=10, color="#555")
        figure.suptitle(title, parse_math=False)
        yield figure


def strip(maze: Maze, cells: np.ndarray, titles: Sequence[str], made: Film) -> Figure:
    """All frames side by side."""
    count = 2 + (made.beliefs is not None)
    figure = Figure(figsize=(0.4 + 2.6 * len(titles), 0.4 + 2.6 * count * _aspect(maze)), dpi=80, layout="constrained")
    for index, panels in enumerate(figure.subplots(count, len(titles)).T):
        _draw(panels, maze, cells, made, index)
        panels[0].set_title(titles[index], parse_math=False)
    for axes, name in zip(figure.axes[:: len(titles)], _TITLES, strict=False):
        axes.text(-0.04, 0.5, name, transform=axes.transAxes, rotation=90, ha="right", va="center")
    return figure


def _draw(panels: Any, maze: Maze, cells: np.ndarray, made: Film, index: int) -> None:
    rows, columns = np.asarray(maze.size).tolist()
    pictures.draw_maze(panels[0], maze)
    pictures.draw_walk(panels[0], maze, cells[: index + 1])
    panels[1].imshow(made.colours_FHW3[index], extent=(-0.5, columns - 0.5, rows - 0.5, -0.5), interpolation="nearest")
    panels[1].set(xlim=panels[0].get_xlim(), ylim=panels[0].get_ylim())
    panels[1].set_axis_off()
    if made.beliefs is not None:
        panels[2].imshow(made.beliefs[index], cmap="Oranges", vmin=0, vmax=1.4)
        pictures.draw_maze(panels[2], maze, ground=False)


def _colours(frames_FHWD: np.ndarray) -> np.ndarray:
    """The hue is the first three principal components. A place is bright where it departs from its usual state."""
    rows = frames_FHWD.reshape(-1, frames_FHWD.shape[-1])
    rows = np.pad(rows - rows.mean(0), ((0, 3), (0, 3)))  # So that there are always three.
    components = (rows @ np.linalg.svd(rows, full_matrices=False)[2][:3].T)[:-3]
    hues = (components - components.min(0)) / (np.ptp(components, axis=0) + 1e-9)
    change = np.linalg.norm(frames_FHWD - np.median(frames_FHWD, 0), axis=-1, keepdims=True)
    change /= change.max() + 1e-9
    return np.clip(0.6 * hues.reshape(*frames_FHWD.shape[:-1], 3) + 0.6 * change, 0, 1)


def _aspect(maze: Maze) -> float:
    return float(np.clip(maze.size[0] / maze.size[1], 0.3, 1.5))
