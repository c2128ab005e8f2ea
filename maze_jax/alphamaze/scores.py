"""MazeBench's scores, and a model's answers as records."""

import math
from collections.abc import Sequence

import jax
import msgspec
import numpy as np

from maze_jax.aliases import Json
from maze_jax.alphamaze.judge import Verdict
from maze_jax.alphamaze.problems import LEVELS, level_of
from maze_jax.alphamaze.puzzles import Puzzle, as_maze, solve
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.alphamaze.text.parse import parse_puzzle
from maze_jax.config.alphamaze import Spelling
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.reporting.reports import TOO_FEW_LAYOUTS, Prediction, Report, Scores, Section
from maze_jax.reporting.scene import MAX_FRAMES, Mistake, Scene
from maze_jax.reporting.tables import Table, share, spaced
from maze_jax.scoring.intervals import Gain, mean_interval


class Level(Report, frozen=True, kw_only=True):
    """The scores of one level. `solved` and `shortest` are shares, and `failures` counts each other verdict."""

    INTERVAL = "interval"

    records: int
    solved: float
    interval: list[float] | None
    shortest: float
    failures: dict[str, int]


class BenchScores(Scores, frozen=True, kw_only=True):
    """Accuracy is the share of mazes solved. After GRPO, `start` scores the model that it began with."""

    INTERVAL = "interval"

    records: int
    unseen: "BenchScores | None" = None
    solved: float
    shortest: float
    failures: dict[str, int]
    by_level: dict[str, Level]
    layouts: int | None = None
    completion_tokens: float | None = None
    cut_off: float | None = None
    pass_at: dict[str, float] | None = None  # For each k, the chance that one of k samples solves a maze.
    start: "BenchScores | None" = None
    gain: Gain | None = None

    def to_dict(self) -> Json:
        """Returns the JSON, in which a run has a `loss` even if no reply fits the limit and it is None."""
        return super().to_dict() | ({"loss": self.loss} if self.completion_tokens else {})

    def blocks(self) -> list[Section]:
        header = ["Level", "Mazes", "Solved (95 % interval)", "Shortest", "No answer", "Hit a wall", "Ended elsewhere"]
        sampled = {"all": self, "all, before GRPO": self.start}
        levels: dict[str, Level | BenchScores | None] = {**self.by_level, **sampled}
        rows = [
            [
                name,
                f"{scores.records:,}",
                share(scores.solved, scores.interval),
                share(scores.shortest),
                *(f"{n:,}" for n in scores.failures.values()),
            ]
            for name, scores in levels.items()
            if scores
        ]
        text = f"The mazes have {self.layouts:,} distinct layouts." if self.layouts else ""
        if any(scores and scores.interval is None for scores in levels.values()):
            text += f" {TOO_FEW_LAYOUTS}"
        if self.cut_off:
            text += f" {100 * self.cut_off:.3g} % of the replies reached the token limit (see --max_tokens)."
        gain = self.gain
        if gain:
            text += f" Gain over the start, paired: {share(gain.difference, gain.interval)}; "
            text += f"{gain.won:,} mazes won, {gain.lost:,} lost."
        passes = [
            [name, *map(share, scores.pass_at.values())]
            for name, scores in sampled.items()
            if scores and scores.pass_at
        ]
        table = Table(["Sampled", *(f"pass@{k}" for k in self.pass_at)], passes) if self.pass_at else None
        return [Table(header, rows), text, self.seen_text(), table, self.note]


class PuzzleAnswer(Prediction, frozen=True, kw_only=True):
    moves: list[str]
    verdict: str
    fewest_moves: int

    @staticmethod
    def of(reply: str, moves: Sequence[int], verdict: int, fewest_moves: int) -> "PuzzleAnswer":
        return PuzzleAnswer(
            prediction=reply,
            moves=[ACTION_WORDS[move] for move in moves],
            verdict=Verdict(verdict).name.lower(),
            fewest_moves=int(fewest_moves),
        )


class PuzzleMistake(PuzzleAnswer, Mistake, frozen=True, kw_only=True):
    Prompt: str  # As in a record, so that a file of mistakes can be scored again.

    @classmethod
    def on(cls, puzzle: Puzzle, answer: PuzzleAnswer, spelling: Spelling = "bars") -> "PuzzleMistake":
        maze_tokens = MazeTokens(puzzle.maze.canvas, spelling)
        return cls(Prompt=maze_tokens.text(maze_tokens.grid(puzzle).tolist()), **answer.to_dict())

    def card(self) -> tuple[Scene, dict[str, str]]:
        puzzle = parse_puzzle(self.Prompt)
        solution = jax.jit(solve)(puzzle)
        scene = Scene.of(as_maze(puzzle), solution.moves[: solution.length].tolist())
        if self.moves:
            cells = Scene.of(scene.maze, [ACTION_WORDS.index(word) for word in self.moves[:MAX_FRAMES]]).cells
            blocked = np.flatnonzero(np.all(cells[1:] == cells[:-1], 1))  # An answer ends where it hits a wall.
            row, column = cells[blocked[0] if len(blocked) else -1].tolist()
            scene = scene.replace(predicted=(row, column))
        return scene, {"Predicted moves": " ".join(self.moves), "Verdict": spaced(self.verdict)}


class Solution(PuzzleAnswer, frozen=True, kw_only=True):
    """The answer to one maze. `scene` has its moves up to any wall."""

    NOT_IN_JSON = ("scene",)

    scene: Scene

    def blocks(self) -> list[Section]:
        return [
            self.scene.map,
            self.prediction,
            f"{self.scene.ending}. The shortest way has {self.fewest_moves} moves.",
        ]


def summarise_verdicts(
    verdicts: np.ndarray, moves: np.ndarray, fewest_moves: np.ndarray, layouts: np.ndarray
) -> BenchScores:
    """Returns the scores, from each maze's verdict, lengths of answer and shortest way, and layout label."""
    solved = verdicts == Verdict.SOLVED
    levels = level_of(fewest_moves)

    def of_rows(rows: np.ndarray) -> Level:
        return Level(
            records=int(rows.sum()),
            solved=float(solved[rows].mean()),
            interval=mean_interval(solved[rows], layouts[rows]),
            shortest=float(np.mean((solved & (moves == fewest_moves))[rows])),
            failures={kind.name.lower(): int(np.sum(verdicts[rows] == kind)) for kind in list(Verdict)[1:]},
        )

    by_level = {LEVELS[level]: of_rows(levels == level) for level in np.unique(levels)}
    overall = msgspec.structs.asdict(of_rows(levels >= 0))
    return BenchScores(accuracy=overall["solved"], by_level=by_level, layouts=len(np.unique(layouts)), **overall)


def pass_at(successes: np.ndarray, samples: int) -> dict[str, float]:
    """Returns the unbiased pass@k for each power of two and for all samples, from each maze's successes."""
    sizes = sorted({*(1 << power for power in range(samples.bit_length())), samples})
    failures = (samples - successes).tolist()
    return {str(k): 1 - float(np.mean([math.comb(n, k) / math.comb(samples, k) for n in failures])) for k in sizes}
