"""A walk as a table and as pictures: alone, or beside a model's frames and its belief, as a pseudo-video.

Shapes: F frames, one more than the actions; H by W places; D width.
"""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from maze_jax.aliases import Tree
from maze_jax.env import picture
from maze_jax.env.cells import ACTION_WORDS, MOVES, Side, Tile, is_arrow
from maze_jax.env.maze import Maze
from maze_jax.env.rules import State, initial_state, rollout
from maze_jax.errors import InputError
from maze_jax.reporting.pictures import MOST_FRAMES, animation, html_image
from maze_jax.reporting.reports import Prediction, Report, Section
from maze_jax.reporting.tables import Sheet, share
from maze_jax.text.maps import render_map
from maze_jax.trees import take

_WIDEST_STRIP = 16
_TITLES = ("True walk", "Latent frame", "Model's belief")
_PLAYER = Line2D([], [], color=picture.PLAYER_COLOUR, marker="o", label="walk and player")


class Scene(Report, frozen=True, kw_only=True):
    """A walk in a maze. `cells` are the start and the cell after each action; `beliefs` are a model's at each."""

    NOT_IN_JSON = ("maze", "states", "frames_FHWD", "ending")

    maze: Maze
    states: State
    map: str
    actions: list[str]
    cells: np.ndarray
    beliefs: np.ndarray | None = None
    frames_FHWD: np.ndarray | None = None
    ending: str = ""  # The title of a last frame of the animation.

    @classmethod
    def of(cls, maze: Maze, actions: Sequence[int] = ()) -> "Scene":
        """The walk of these `Action`s."""
        states = jax.device_get(_states(maze, np.array(list(actions), np.int32)))
        words = [ACTION_WORDS[action] for action in actions]
        return cls(maze=maze, states=states, map=render_map(maze), actions=words, cells=np.asarray(states.position))

    def blocks(self) -> list[Section]:
        header, steps = ["Step", "Action", "Cell"], zip(["", *self.actions], self.cells.tolist(), strict=True)
        rows = [[str(step), word, str(tuple(cell))] for step, (word, cell) in enumerate(steps)]
        if self.beliefs is not None:
            header += ["Model's likeliest cell", "Probability"]
            for row, belief in zip(rows, self.beliefs, strict=True):
                row += [str(divmod(int(belief.argmax()), belief.shape[1])), share(belief.max())]
        return [self.map, Sheet(header, rows)]

    def maze_after(self, actions: int) -> Maze:
        """Without what the player has picked up by then."""
        state, tiles = take(self.states, actions), np.asarray(self.maze.tiles)
        taken = {Tile.KEY: state.has_key, Tile.CHEST: state.has_treasure, Tile.EXIT_KEY: state.has_exit_key}
        return self.maze.replace(tiles=tiles * ~np.isin(tiles, [tile for tile, has in taken.items() if has]))

    def figure(self) -> Figure:
        """The whole walk or, with a model, all its frames side by side."""
        if self.frames_FHWD is None:
            return self._figure([len(self.actions)])
        self._check_length(_WIDEST_STRIP)
        return self._figure(range(len(self.cells)))

    def picture(self, file_format: str) -> bytes:
        """As `png`, `svg` or `pdf`, or as a `gif` with a frame for each action."""
        if file_format != "gif":
            return picture.encoded(self.figure(), file_format)
        self._check_length(MOST_FRAMES)
        scenes = [
            *((index, "") for index in range(len(self.cells))),
            *[(len(self.actions), self.ending)] * bool(self.ending),
        ]
        return animation(self._figure([index], title) for index, title in scenes)

    def _repr_html_(self) -> str:
        if self.frames_FHWD is not None and len(self.actions) > _WIDEST_STRIP:
            return super()._repr_html_()
        return html_image(self.figure(), "The maze and the walk")

    def _check_length(self, most: int) -> None:
        if len(self.actions) > most:
            raise InputError(
                f"the walk has {len(self.actions):,} actions, but such a picture takes {most}; give fewer in --actions"
            )

    def _figure(self, frames: Sequence[int], title: str = "") -> Figure:
        """One frame has its views in a row. Several have a column each."""
        views, is_strip = 1 + (self.frames_FHWD is not None) + (self.beliefs is not None), len(frames) > 1
        rows, columns = (views, len(frames)) if is_strip else (1, views)
        side, aspect = 2.6 if is_strip else 3.5, float(np.clip(self.maze.size[0] / self.maze.size[1], 0.3, 1.5))
        size = 0.9 + side * columns, 1.2 + rows * (0.3 + side * aspect)
        figure = Figure(figsize=size, dpi=90 / picture.scale(self.maze) ** (0.5 / views), layout="constrained")
        panels = figure.subplots(rows, columns, squeeze=False).reshape(views, -1)
        colours = None if self.frames_FHWD is None else _colours(self.frames_FHWD)
        for index, own in zip(frames, panels.T, strict=True):
            self._draw(own, index, colours)
            step = f"Action {index}: {self.actions[index - 1]}" if index else "Start"
            (own[0].set_title if is_strip else figure.suptitle)(title or step, parse_math=False)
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
        picture.add_legend(figure, self.maze, [_PLAYER])
        return figure

    def _draw(self, panels: np.ndarray, index: int, colours_FHW3: np.ndarray | None) -> None:
        maze, cells, size = self.maze_after(index), self.cells[: index + 1], 20 * picture.scale(self.maze)
        picture.draw_maze(panels[0], maze)
        picture.draw_start(panels[0], maze)
        line = np.array([cells[0], *(cell for pair in itertools.pairwise(cells) for cell in _way(maze, *pair))])
        panels[0].plot(*line.T[::-1], color=picture.PLAYER_COLOUR, linewidth=size / 8, alpha=0.45)
        panels[0].plot(*cells[-1, ::-1], "o", color=picture.PLAYER_COLOUR, markersize=size, alpha=0.75)
        if colours_FHW3 is not None:
            rows, columns = np.asarray(maze.size) - 0.5
            panels[1].imshow(colours_FHW3[index], extent=(-0.5, columns, rows, -0.5), interpolation="nearest")
            picture.label_axes(panels[1], maze)
        if self.beliefs is not None:
            panels[2].imshow(self.beliefs[index], cmap="Oranges", vmin=0, vmax=1)
            picture.draw_maze(panels[2], maze, ground=False)


class Mistake(Prediction, frozen=True, kw_only=True):
    """A wrong answer."""

    def card(self) -> tuple[Scene, dict[str, str]]:
        """The true walk, and the texts to show under it."""
        raise NotImplementedError


@jax.jit
def _states(maze: Maze, actions: jax.Array) -> State:
    later = rollout(maze, actions).states
    return jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), initial_state(maze), later)


def _way(maze: Maze, start: np.ndarray, end: np.ndarray) -> list[Tree]:
    """The cells that one action leads through, down any river. A jump from a pit breaks the line."""
    for first in (start, *(start + MOVES)[np.asarray(maze.sides)[*start] == Side.OPEN]):
        way = [first]
        while len(way) < 3 and is_arrow(tile := maze.tiles[*way[-1]]):
            way.append(way[-1] + MOVES[tile - Tile.RIVER])
        if np.array_equal(way[-1], end):
            return way
    return [(np.nan, np.nan), end]


def _colours(frames_FHWD: np.ndarray) -> np.ndarray:
    """The hue is the first three principal components. A place is bright where it departs from its usual state."""
    rows = frames_FHWD.reshape(-1, frames_FHWD.shape[-1])
    rows = np.pad(rows - rows.mean(0), ((0, 3), (0, 3)))  # So that there are always three.
    components = (rows @ np.linalg.svd(rows, full_matrices=False)[2][:3].T)[:-3]
    hues = (components - components.min(0)) / (np.ptp(components, axis=0) + 1e-9)
    change = np.linalg.norm(frames_FHWD - np.median(frames_FHWD, 0), axis=-1, keepdims=True)
    change /= change.max() + 1e-9
    return np.clip(0.6 * hues.reshape(*frames_FHWD.shape[:-1], 3) + 0.6 * change, 0, 1)
