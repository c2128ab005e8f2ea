"""A player's games, and its scores over all of them and by group."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import msgspec
import numpy as np

from maze_jax.config.fields import convert
from maze_jax.env.cells import ALL_ACTIONS
from maze_jax.env.hidden import budget_of
from maze_jax.env.maze import GEAR, Maze, may_use
from maze_jax.game.mazes import ChosenMaze, shares_of_mazes
from maze_jax.game.protocol import CUT_OFF, Attempt, rhae70
from maze_jax.game.winnable import may_be_won
from maze_jax.reporting.reports import GIVEN, Report, Section
from maze_jax.reporting.scene import Scene
from maze_jax.reporting.tables import Table
from maze_jax.scoring.intervals import TOO_FEW_LAYOUTS, mean_interval
from maze_jax.scoring.overlap import layout_labels
from maze_jax.world.data.maze_files import stack_mazes

_GAMES_SHOWN = 20
_FOLDERS_SHOWN = 12


class PlayedGame(Report, frozen=True, kw_only=True):
    """One game. `actions` are the valid ones, the winning one included, and a lost game has a `cause`.

    `won` is a win before the cut-off, `success` a win within the budget `max_steps`, and `good` within half of it.
    """

    NOT_IN_JSON = ("maze",)

    number: int
    source: str
    group: str
    folder: str | None
    max_steps: int
    won: bool
    success: bool
    good: bool
    rhae70: float
    steps: int
    actions: list[str]
    invalid_actions: int
    cause: str | None
    maze: Maze

    @classmethod
    def of(cls, number: int, chosen: ChosenMaze, attempt: Attempt) -> "PlayedGame":
        budget = int(budget_of(chosen.maze))
        steps = len(attempt.actions)
        gear = [name for name in GEAR if may_use(getattr(chosen.maze, name))]
        return cls(
            number=number,
            source=chosen.source,
            group="+".join(gear) or "classic",
            folder=chosen.folder,
            max_steps=budget,
            won=attempt.won,
            success=attempt.won and steps <= budget,
            good=attempt.won and steps <= budget // 2,
            rhae70=rhae70(attempt.won, steps, budget),
            steps=steps,
            actions=attempt.actions,
            invalid_actions=attempt.invalid_actions,
            cause=attempt.cause,
            maze=chosen.maze,
        )

    @property
    def is_unfinished(self) -> bool:
        """Whether the game ended neither in a win nor at the cut-off."""
        return not self.won and self.steps < CUT_OFF * self.max_steps

    def outcome(self) -> str:
        return f"Won in {self.steps} steps" if self.won else f"Lost: {self.cause}"


class GameScores(Report, frozen=True, kw_only=True):
    """The mean scores of `count` games: `rhae70` from 0 to 100, and `success` and `good` as shares.

    Each has a 95 % interval, which is None on too few layouts. `wins` counts the wins before the cut-off.
    """

    INTERVAL: ClassVar[str] = "rhae70_interval"
    HEADER: ClassVar[tuple[str, ...]] = ("Mazes", "Games", "RHAE70", "Success", "Good")

    count: int
    wins: int
    rhae70: float
    rhae70_interval: list[float] | None
    success: float
    success_interval: list[float] | None
    good: float
    good_interval: list[float] | None

    def cells(self) -> list[str]:
        """Returns the cells of a table's row, after its first, which names the mazes."""
        return [
            f"{self.count:,}",
            _with_interval(self.rhae70, self.rhae70_interval, ".1f"),
            _with_interval(self.success, self.success_interval, ".3f"),
            _with_interval(self.good, self.good_interval, ".3f"),
        ]


class PlayerReport(GameScores, frozen=True, kw_only=True):
    """A player's scores: over all games, in `groups` by their gear, and in `folders` by their folder or stage.

    `errors` counts the games that ended neither in a win nor at the cut-off. The games of a maze that `repeats` share
    its place in the means, and `unwinnable` mazes have none. For a trained player, `seen_records` counts the games on
    layouts that it trained on, and `unseen` has the scores of the others.
    """

    NOT_IN_JSON = ("draw",)

    player: str
    split: str
    seed: int
    errors: int
    repeats: int
    unwinnable: int
    seen_records: int | None
    unseen: GameScores | None
    groups: dict[str, GameScores]
    folders: dict[str, GameScores]
    games: list[PlayedGame]
    draw: Callable[[Maze, list[str], str], bytes] | None = None

    def blocks(self) -> list[Section]:
        parts: dict[str, GameScores] = {"all": self}
        if len(self.groups) > 1:
            parts |= self.groups
        if self.seen_records and self.unseen:
            parts["layouts not trained on"] = self.unseen
        rows = [[name, *scores.cells()] for name, scores in parts.items()]
        if 1 < len(self.folders) <= _FOLDERS_SHOWN:
            rows += [[name, *scores.cells()] for name, scores in self.folders.items()]
        title = f"{self.player} on {self.split} mazes, with 95 % intervals"
        blocks: list[Section] = [self._games_table()]
        if self.count == 1 and self.games[0].actions:
            blocks.append(f"Actions: {' '.join(self.games[0].actions)}")
        blocks.append(Table(self.HEADER, rows, title))
        if self.rhae70_interval is None:
            blocks.append(TOO_FEW_LAYOUTS)
        if self.errors:
            blocks.append(f"The player did not finish {self.errors:,} of the games, which count as lost.")
        if self.seen_records:
            blocks.append(f"The player trained on the layouts of {self.seen_records:,} of the games.")
        if self.repeats:
            blocks.append(f"{self.repeats:,} of the games repeat a maze, which counts once.")
        if self.unwinnable:
            blocks.append(f"{self.unwinnable:,} of the games cannot be won, and are left out of the means.")
        if self.count > _GAMES_SHOWN:
            blocks.append("--json lists every game, and the scores of each folder.")
        return blocks

    def scene(self, game: int = 1) -> Scene:
        """Returns a game as it was played in the true maze.

        Args:
            game: its number, from 1.
        """
        played = self._game(game)
        numbers = [ALL_ACTIONS.index(word) for word in played.actions]
        return Scene.of(played.maze, numbers).replace(ending=played.outcome()[:60])

    def picture(self, file_format: str, game: int = 1) -> bytes:
        """Draws a game, by the player's own `picture` if it has one.

        Args:
            file_format: `png`, `svg`, `pdf` or `gif`.
            game: its number, from 1.
        """
        file_format = convert("the format", Literal["png", "svg", "pdf", "gif"], file_format)
        if self.draw is None:
            return self.scene(game).picture(file_format)
        played = self._game(game)
        return self.draw(played.maze, list(played.actions), file_format)

    def _game(self, number: int) -> PlayedGame:
        return self.games[convert("the game to draw", int, number, 1, self.count + 1) - 1]

    def _games_table(self) -> Table | None:
        """Lists all of a few games or, of many, the first that the player did not finish."""
        listed = self.games
        if self.count > _GAMES_SHOWN:
            listed = [game for game in self.games if game.is_unfinished][:_GAMES_SHOWN]
        rows = [
            [str(game.number), game.source, game.outcome(), str(game.max_steps), f"{game.rhae70:.1f}"]
            for game in listed
        ]
        return Table(["Game", "Maze", "Result", "Budget", "RHAE70"], rows) if rows else None


def summarise(
    games: list[PlayedGame], *, player: str, split: str, seed: int, trained_layouts: np.ndarray | None = None
) -> PlayerReport:
    """Returns the scores of the games. `trained_layouts` are the `layout_labels` of the player's training mazes."""
    mazes = [game.maze for game in games]
    layouts = layout_labels(stack_mazes(mazes))
    shares = shares_of_mazes(mazes)
    # Generated mazes are known to be winnable.
    winnable = np.array([game.won or split != GIVEN or may_be_won(game.maze) for game in games])

    def scores_of(chosen: np.ndarray) -> GameScores:
        weights = shares[chosen]
        if winnable[chosen].any():  # Otherwise there would be nothing to average, and all count as lost.
            weights = weights * winnable[chosen]
        return _scores([games[row] for row in np.flatnonzero(chosen)], layouts[chosen], weights)

    def scores_by(names: Sequence[str | None]) -> dict[str, GameScores]:
        distinct = [name for name in dict.fromkeys(names) if name is not None]
        return {name: scores_of(np.array([other == name for other in names])) for name in distinct}

    overall = scores_of(np.ones(len(games), bool))
    seen = None if trained_layouts is None else np.isin(layouts, trained_layouts)
    return PlayerReport(
        **msgspec.structs.asdict(overall),
        player=player,
        split=split,
        seed=seed,
        errors=sum(game.is_unfinished for game in games),
        repeats=len(games) - round(shares.sum()),
        unwinnable=int(np.sum(~winnable)),
        seen_records=None if seen is None else int(seen.sum()),
        unseen=None if seen is None or seen.all() else scores_of(~seen),
        groups=scores_by([game.group for game in games]),
        folders=scores_by([game.folder for game in games]),
        games=games,
    )


def _scores(games: Sequence[PlayedGame], layouts: np.ndarray, weights: np.ndarray) -> GameScores:
    points = np.array([game.rhae70 for game in games])
    success = np.array([game.success for game in games])
    good = np.array([game.good for game in games])
    interval = mean_interval(points / 100, layouts, weights)
    return GameScores(
        count=len(games),
        wins=sum(game.won for game in games),
        rhae70=float(np.average(points, weights=weights)),
        rhae70_interval=[100 * float(bound) for bound in interval] if interval else None,
        success=float(np.average(success, weights=weights)),
        success_interval=mean_interval(success, layouts, weights),
        good=float(np.average(good, weights=weights)),
        good_interval=mean_interval(good, layouts, weights),
    )


def _with_interval(value: float, interval: Sequence[float] | None, style: str) -> str:
    if interval is None:
        return f"{value:{style}}"
    return f"{value:{style}} ({interval[0]:{style}} to {interval[1]:{style}})"
