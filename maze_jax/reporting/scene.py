"""A walk as a report. Matplotlib is slow to import, so it comes in only when a picture is asked for."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.config.fields import convert
from maze_jax.env.cells import ACTION_WORDS, Tile
from maze_jax.env.maze import Maze
from maze_jax.env.rules import State, initial_state, rollout
from maze_jax.errors import InputError
from maze_jax.reporting.reports import Prediction, Report, Section
from maze_jax.reporting.tables import Sheet, share
from maze_jax.text.maps import render_map
from maze_jax.trees import take

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_FRAMES, _WIDEST_STRIP = 300, 16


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
                likeliest = str(divmod(int(belief.argmax()), belief.shape[1]))
                row += [likeliest, share(belief.max())] if belief.any() else ["none on the board", "-"]
        return [self.map, Sheet(header, rows)]

    def maze_after(self, actions: int) -> Maze:
        """Without what the player has picked up by then."""
        state, tiles = take(self.states, actions), np.asarray(self.maze.tiles)
        taken = {Tile.KEY: state.has_key, Tile.CHEST: state.has_treasure, Tile.EXIT_KEY: state.has_exit_key}
        return self.maze.replace(tiles=tiles * ~np.isin(tiles, [tile for tile, has in taken.items() if has]))

    def figure(self) -> "Figure":
        """The whole walk or, with a model, all its frames side by side."""
        if self.frames_FHWD is None:
            return self._figure([len(self.actions)])
        self._check_length(_WIDEST_STRIP)
        return self._figure(range(len(self.cells)))

    def picture(self, file_format: str) -> bytes:
        """As `png`, `svg` or `pdf`, or as a `gif` with a frame for each action."""
        from maze_jax.env.picture import encoded
        from maze_jax.reporting.pictures import animation

        if convert("the format", Literal["png", "svg", "pdf", "gif"], file_format) != "gif":
            return encoded(self.figure(), file_format)
        self._check_length(MOST_FRAMES)
        last = [self._figure([len(self.actions)], self.ending)] if self.ending else []
        return animation(itertools.chain((self._figure([index]) for index in range(len(self.cells))), last))

    def pixels(self) -> np.ndarray:
        """The last frame, as uint8 [height, width, 3]."""
        from maze_jax.reporting.pictures import as_image

        return np.array(as_image(self._figure([len(self.actions)])))

    def _repr_html_(self) -> str:
        from maze_jax.reporting.pictures import html_image

        is_too_wide = self.frames_FHWD is not None and len(self.actions) > _WIDEST_STRIP
        return super()._repr_html_() if is_too_wide else html_image(self.figure(), "The maze and the walk")

    def _figure(self, frames: Sequence[int], ending: str = "") -> "Figure":
        from maze_jax.reporting.film import Film, film_figure

        titles = ["Start", *(f"Action {number}: {word}" for number, word in enumerate(self.actions, 1))]
        mazes = [self.maze_after(index) for index in range(len(self.cells))]
        return film_figure(
            Film(mazes, self.cells, [*titles[:-1], ending or titles[-1]], self.frames_FHWD, self.beliefs), frames
        )

    def _check_length(self, most: int) -> None:
        if len(self.actions) > most:
            raise InputError(
                f"the walk has {len(self.actions):,} actions, but such a picture takes {most}; give fewer in --actions"
            )


class Mistake(Prediction, frozen=True, kw_only=True):
    """A wrong answer."""

    def card(self) -> tuple[Scene, dict[str, str]]:
        """The true walk, and the texts to show under it."""
        raise NotImplementedError


@jax.jit
def _states(maze: Maze, actions: jax.Array) -> State:
    later = rollout(maze, actions).states
    return jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), initial_state(maze), later)
