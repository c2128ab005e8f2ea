"""What came of playing a model's plans."""

from maze_jax.config.fields import convert
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.maze import Maze
from maze_jax.reporting.reports import TOO_FEW_LAYOUTS, Report, Scores, Section
from maze_jax.reporting.scene import Scene
from maze_jax.reporting.tables import Table, share

_GAMES_SHOWN = 20


class WrongPrediction(Report, frozen=True, kw_only=True):
    """A move that the model got wrong, at a step counted from 1.

    `prediction` is None if the model named no cell of the board.
    """

    step: int
    cell: list[int]
    action: str
    truth: list[int]
    prediction: list[int] | None

    def blocks(self) -> list[Section]:
        predicted = tuple(self.prediction) if self.prediction else "no cell"
        return [
            f"step {self.step}: {self.action} from {tuple(self.cell)} leads to {tuple(self.truth)}, not {predicted}"
        ]


class Game(Report, frozen=True, kw_only=True):
    """`actions` were played, the winning one included. `fewest_steps` is the true shortest win, if there is one.

    A lost game has a `cause`. Its `first_wrong` lies on the plan or, if the model found none, on the true shortest way.
    """

    NOT_IN_JSON = ("maze",)

    source: str
    won: bool
    actions: list[str]
    max_steps: int
    fewest_steps: int | None
    cause: str | None
    first_wrong: WrongPrediction | None
    maze: Maze

    @property
    def is_winnable(self) -> bool:
        """Whether a perfect player wins within the budget."""
        return self.fewest_steps is not None and self.fewest_steps <= self.max_steps


class PlayReport(Report, frozen=True, kw_only=True):
    """The games, and the share of the distinct, winnable ones that were won.

    Attributes:
        games: one for each maze, in order. The counts below take a repeated maze once.
        win_rate: `wins` over `winnable`, or None if no maze can be won.
        winnable: the games that a perfect player wins within their budgets.
        seen_records: the winnable games whose layout the run trained on, or None if that is not known.
        unseen: the other winnable games, whose `accuracy` is their win rate.
    """

    INTERVAL = "interval"

    split: str
    games: list[Game]
    wins: int
    win_rate: float | None
    interval: list[float] | None
    shortest_wins: int
    winnable: int
    unwinnable: int
    repeats: int
    seen_records: int | None
    unseen: Scores | None
    step: int | None = None

    def blocks(self) -> list[Section]:
        listed = list(enumerate(self.games, 1))
        if len(listed) > _GAMES_SHOWN:  # Of many games, only the lost ones are of interest.
            listed = [(number, game) for number, game in listed if not game.won]
        rows = [
            [
                str(number),
                game.source,
                f"lost: {game.cause}" if game.cause else "won",
                str(len(game.actions)),
                str(game.fewest_steps or "-"),
                str(game.first_wrong or ""),
            ]
            for number, game in listed[:_GAMES_SHOWN]
        ]
        return [
            Table(["Game", "Maze", "Result", "Steps", "Fewest", "First wrong prediction"], rows) if rows else None,
            f"--json lists {len(listed) - len(rows):,} more lost games." if len(listed) > len(rows) else None,
            f"Actions: {' '.join(self.games[0].actions)}" if len(self.games) == 1 and self.games[0].actions else None,
            self._summary(),
        ]

    def _summary(self) -> str:
        if self.win_rate is None:
            return "No maze can be won within its budget, so there is no win rate."
        lines = [
            f"Won {self.wins:,} of {self.winnable:,} games: {share(self.win_rate, self.interval)}. "
            f"By a shortest way: {self.shortest_wins:,}."
        ]
        if self.unwinnable or self.repeats:
            lines.append(f"Not counted: {self.unwinnable:,} that cannot be won, and {self.repeats:,} repeated.")
        if self.seen_records:
            lines.append(f"The run trained on the layouts of {self.seen_records:,} of the {self.winnable:,}.")
        if self.seen_records and self.unseen:
            lines.append(f"On the other {self.unseen.records:,}: {share(self.unseen.accuracy, self.unseen.interval)}")
        if self.interval is None and len(self.games) > 1:
            lines.append(TOO_FEW_LAYOUTS)
        return "\n".join(lines)

    def scene(self, game: int = 1) -> Scene:
        """Returns a game as it was played, for a picture or an animation.

        Args:
            game: its number, from 1.
        """
        played = self.games[convert("the game to draw", int, game, 1, len(self.games) + 1) - 1]
        ending = f"Lost: {played.cause}" if played.cause else f"Won in {len(played.actions)} steps"
        return Scene.of(played.maze, list(map(ACTION_WORDS.index, played.actions))).replace(ending=ending)
