"""A walk as a report. Matplotlib is slow to import, so it comes in only when a picture is asked for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.config.fields import convert
from maze_jax.env.arguments import as_actions
from maze_jax.env.cells import ACTION_WORDS, ALL_ACTIONS, MOVES, OPPOSITE, Side, Tile
from maze_jax.env.maze import NOWHERE, Maze
from maze_jax.env.rules import EventKind, State, initial_state, rollout
from maze_jax.errors import InputError
from maze_jax.reporting.reports import Prediction, Report, Section
from maze_jax.reporting.tables import Table, share
from maze_jax.text.maps import render_map
from maze_jax.trees import take

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from maze_jax.reporting.film import Film

MAX_FRAMES = 2000  # The most actions that an animation shows.
_PICKED_UP = {EventKind.KEY: Tile.KEY, EventKind.CHEST_OPENED: Tile.CHEST, EventKind.EXIT_KEY: Tile.EXIT_KEY}
MAP_CHANGING_KINDS = frozenset([*_PICKED_UP, EventKind.BOAT, EventKind.BOMB_WALL])  # See `after_event`.
_ACTIONS_AT_ONCE = 256


class Scene(Report, frozen=True, kw_only=True):
    """A walk in a maze. `cells` are the start and the cell after each action; `beliefs` are a model's at each."""

    NOT_IN_JSON: ClassVar[tuple[str, ...]] = (
        "maze",
        "states",
        "event_kinds",
        "frames_FHWD",
        "frames_lie_on_board",
        "ending",
        "predicted",
    )

    maze: Maze
    states: State
    event_kinds: np.ndarray
    map: str
    actions: list[str]
    cells: np.ndarray
    beliefs: np.ndarray | None = None
    frames_FHWD: np.ndarray | None = None
    frames_lie_on_board: bool = True  # False for a memory without geometry.
    ending: str = ""  # The title of a still, and of a last frame of the animation.
    predicted: tuple[int, int] | None = None  # Where a model says that the walk ends. A still marks that cell.

    @classmethod
    def of(cls, maze: Maze, actions: Sequence[int] = ()) -> "Scene":
        """Returns the walk of these `Action`s. A maze with gear takes any indices into `ALL_ACTIONS`."""
        maze = jax.device_get(maze)
        numbers = np.asarray(as_actions(list(actions), 1, ALL_ACTIONS if maze.has_gear else ACTION_WORDS))
        # Padded, so that a game that is drawn after each of its actions does not compile each time.
        padded = np.pad(numbers, (0, _ACTIONS_AT_ONCE - len(numbers) % _ACTIONS_AT_ONCE))
        states, event_kinds = jax.device_get(_play(maze, padded))
        states = take(states, slice(len(numbers) + 1))
        return cls(
            maze=maze,
            states=states,
            event_kinds=event_kinds[: len(numbers)],
            map=render_map(maze),
            actions=[ALL_ACTIONS[number] for number in numbers],
            cells=np.asarray(states.position),
        )

    def blocks(self) -> list[Section]:
        header = ["Step", "Action", "Cell"]
        steps = zip(["", *self.actions], self.cells.tolist(), strict=True)
        rows = [[str(step), word, str(tuple(cell))] for step, (word, cell) in enumerate(steps)]
        if self.beliefs is not None:
            header += ["Model's likeliest cell", "Probability"]
            for row, belief in zip(rows, self.beliefs, strict=True):
                if belief.any():
                    likeliest = divmod(int(belief.argmax()), belief.shape[1])
                    row += [str(likeliest), share(belief.max())]
                else:
                    row += ["none on the board", "-"]
        return [self.map, Table(header, rows)]

    def maze_after(self, actions: int) -> Maze:
        """Returns the maze without what the player has picked up by then, and without the walls that it has blown."""
        return self._mazes()[actions]

    def figure(self) -> "Figure":
        """Draws the whole walk on one board or, with a model, its frames side by side."""
        from maze_jax.reporting import film

        has_model = self.frames_FHWD is not None or self.beliefs is not None
        return film.strip(self._film()) if has_model else film.whole_walk(self._film())

    def picture(self, file_format: str) -> bytes:
        """Returns the contents of a `png`, `svg` or `pdf` file, or of a `gif` with a frame for each action."""
        from maze_jax.plot_style import encoded
        from maze_jax.reporting import film, pictures

        if convert("the format", Literal["png", "svg", "pdf", "gif"], file_format) != "gif":
            return encoded(self.figure(), file_format)
        if len(self.actions) > MAX_FRAMES:
            raise InputError(
                f"the walk has {len(self.actions):,} actions, but an animation takes {MAX_FRAMES:,}; "
                "a .png, .svg or .pdf takes any number"
            )
        count = len(self.cells) + 1 if self.ending else len(self.cells)
        return pictures.animation(film.animation_frames(self._film()), count)

    def _repr_html_(self) -> str:
        from maze_jax.plot_style import html_image

        return html_image(self.figure(), "The maze and the walk")

    def _mazes(self) -> list[Maze]:
        """Returns the maze at the start and after each action. While it is unchanged, it is the same object."""
        mazes = [self.maze]
        for word, cell, kind in zip(self.actions, self.cells[:-1], self.event_kinds.tolist(), strict=True):
            mazes.append(after_event(mazes[-1], cell, ALL_ACTIONS.index(word) % 4, kind))
        return mazes

    def _film(self) -> "Film":
        from maze_jax.reporting.film import Film
        from maze_jax.reporting.marks import marks_of

        mazes = self._mazes()
        cells = [(row, column) for row, column in self.cells.tolist()]
        steps = []
        for step, (word, kind) in enumerate(zip(self.actions, self.event_kinds.tolist(), strict=True)):
            action = ALL_ACTIONS.index(word)
            marks = marks_of(mazes[step], cells[step], action, cells[step + 1], wins=kind == EventKind.WIN)
            steps.append([] if kind == EventKind.GAME_OVER else marks)
        return Film(
            mazes=mazes,
            cells=cells,
            titles=["Start", *(f"Action {number}: {word}" for number, word in enumerate(self.actions, 1))],
            steps=steps,
            ending=self.ending,
            predicted=self.predicted,
            frames_FHWD=self.frames_FHWD,
            frames_lie_on_board=self.frames_lie_on_board,
            beliefs=self.beliefs,
        )


class Mistake(Prediction, frozen=True, kw_only=True):
    """A wrong answer."""

    def card(self) -> tuple[Scene, dict[str, str]]:
        """Returns the true walk, with the predicted end if the answer names one, and the texts to show under it."""
        raise NotImplementedError


def after_event(maze: Maze, cell: np.ndarray, direction: int, kind: int) -> Maze:
    """Returns the maze as it looks after an action from that cell."""
    if kind in _PICKED_UP:
        tiles = np.array(maze.tiles)
        tiles[tiles == _PICKED_UP[EventKind(kind)]] = Tile.EMPTY
        return maze.replace(tiles=tiles)
    # The pack of grenades stays, since it fills the player's stock at each visit.
    if kind == EventKind.BOAT and maze.boat is not None:
        return maze.replace(boat=maze.boat.replace(cell=np.array(NOWHERE, np.int32)))
    if kind == EventKind.BOMB_WALL:
        sides = np.array(maze.sides)
        sides[*cell, direction] = Side.OPEN
        sides[*(cell + MOVES[direction]), OPPOSITE[direction]] = Side.OPEN
        return maze.replace(sides=sides)
    return maze


@jax.jit
def _play(maze: Maze, actions: jax.Array) -> tuple[State, jax.Array]:
    """Returns the state at the start and after each action, and each action's `EventKind`."""
    later = rollout(maze, actions)
    states = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), initial_state(maze), later.states)
    return states, later.events.kind
