"""Which layouts a run trained on. The run keeps this record, so that a later score needs no training file."""

import functools
import itertools
from collections.abc import Sequence

import msgspec
import numpy as np

from maze_jax.alphamaze.dataset import table_splits
from maze_jax.alphamaze.problems import Problems
from maze_jax.alphamaze.puzzles import Puzzle
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.env.cells import Side
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.lm.hub import Files
from maze_jax.scoring.overlap import layout_labels

RECORD = "trained_layouts.json"
_LABEL = np.dtype("<u8")


class Generated(msgspec.Struct, frozen=True):
    """Generated training mazes: the fixed set of this `size` and `seed` or, at size 0, the whole training split."""

    board: tuple[int, int]
    size: int = 0
    seed: int = 0

    def contains(self, table: Puzzle) -> np.ndarray:
        if table.maze.canvas != self.board:
            return np.zeros(len(table.target), bool)
        # Our mazes are trees, so they have one opening fewer than cells.
        openings = np.sum(np.asarray(table.maze.sides) == Side.OPEN, (1, 2, 3)) // 2
        may_be_drawn = (openings == self.board[0] * self.board[1] - 1) & (table_splits([table]) == Split.TRAIN)
        if not self.size or not may_be_drawn.any():
            return may_be_drawn
        return np.isin(layout_labels(table.maze), _labels_of_fixed_set(self))


class TrainedLayouts(msgspec.Struct, frozen=True):
    """The layouts of training files, as `labels`, and of generated mazes. Both include those of earlier stages."""

    labels: bytes = b""
    generated: tuple[Generated, ...] = ()

    @classmethod
    def of_table(cls, table: Puzzle) -> "TrainedLayouts":
        return cls(np.unique(layout_labels(table.maze)).astype(_LABEL).tobytes())

    @classmethod
    def among(cls, assets: Files) -> "TrainedLayouts | None":
        """Reads the record from a run's files, if they have one."""
        if RECORD not in assets:
            return None
        try:
            trained = msgspec.json.decode(assets[RECORD], type=cls)
            np.frombuffer(trained.labels, _LABEL)
        except ValueError as error:
            raise InputError(f"the run's {RECORD} is damaged: {error}") from None
        return trained

    def __or__(self, other: "TrainedLayouts") -> "TrainedLayouts":
        labels = np.unique(np.frombuffer(self.labels + other.labels, _LABEL))
        return TrainedLayouts(labels.tobytes(), tuple(dict.fromkeys(self.generated + other.generated)))

    def contains(self, tables: Sequence[Puzzle], *, held_out: bool) -> np.ndarray:
        """Marks the mazes on these layouts. `held_out` says that none is of the training split, which saves work."""
        by_table = []
        for table in tables:
            seen = np.isin(layout_labels(table.maze), np.frombuffer(self.labels, _LABEL))
            if not held_out:
                for source in self.generated:
                    seen |= source.contains(table)
            by_table.append(seen)
        return np.concatenate(by_table)


def without_record(assets: Files) -> dict[str, bytes]:
    """Returns those of a run's files that describe its model."""
    return {name: content for name, content in assets.items() if name != RECORD}


@functools.cache
def _labels_of_fixed_set(source: Generated) -> np.ndarray:
    stream = Problems(source.board, MazeTokens(source.board))
    batches = itertools.islice(stream.batches(source.seed, Split.TRAIN), -(-source.size // stream.chunk))
    return np.concatenate([layout_labels(batch.puzzle.maze) for batch in batches])[: source.size]
