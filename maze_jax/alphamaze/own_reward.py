"""A reward that the user wrote, as `grpo.reward=module:function`."""

import dataclasses
import inspect
import math
import traceback
from collections.abc import Callable
from numbers import Real
from typing import cast

import jax
import numpy as np

from maze_jax.alphamaze.text.parse import Cell, answer_of, moves_in
from maze_jax.env.cells import ACTION_WORDS, MOVES
from maze_jax.errors import InputError, about
from maze_jax.io.code import import_named

_LARGEST = 1e15  # Its square, in a group's deviation, still fits 32 bits.


@dataclasses.dataclass(frozen=True)
class PosedMaze:
    """The maze that a completion answers. Cells are (row, column), and moves are words such as `up`.

    Attributes:
        text: the grid, as in the prompt.
        origin, target: cells.
        solution: the moves of a shortest way.
        is_open: booleans [rows, columns, 4], for the ways up, down, left and right.
        distances: [rows, columns], the fewest moves from each cell to the target.
        needs_thinking: whether an answer counts only after `</think>`.
    """

    text: str
    origin: Cell
    target: Cell
    solution: tuple[str, ...]
    is_open: np.ndarray
    distances: np.ndarray
    needs_thinking: bool

    def moves(self, completion: str) -> list[str]:
        """Returns the moves of a completion's answer.

        Args:
            completion: the text that the model wrote.
        """
        return [ACTION_WORDS[move] for move in moves_in(answer_of(completion, needs_thinking=self.needs_thinking))]

    def walk(self, completion: str) -> list[Cell]:
        """Returns the origin, and the cell after each of a completion's moves until one meets a wall.

        Args:
            completion: the text that the model wrote.
        """
        cells = [self.origin]
        for move in map(ACTION_WORDS.index, self.moves(completion)):
            if not self.is_open[*cells[-1], move]:
                break
            cells.append(tuple((cells[-1] + MOVES[move]).tolist()))
        return cells

    def is_solved_by(self, completion: str) -> bool:
        """Returns mazeBench's verdict on a completion.

        Args:
            completion: the text that the model wrote.
        """
        cells = self.walk(completion)
        return cells[-1] == self.target and len(cells) == len(self.moves(completion)) + 1


class OwnReward:
    """Pays NaN from its first failure on, since an exception would take the compiled step's weights with it."""

    def __init__(self, name: str) -> None:
        with about("config.grpo.reward"):
            self._name = name
            self._function = cast(Callable[[PosedMaze, str], object], import_named(name))
            try:
                inspect.signature(self._function).bind("maze", "completion")
            except (TypeError, ValueError):
                raise InputError(f"{name} must be a function of two arguments: the maze and the completion") from None
        self.failure: str | None = None

    def __call__(self, maze: PosedMaze, completion: str) -> float:
        if self.failure:
            return math.nan
        try:
            value = self._function(maze, completion)
        except (Exception, SystemExit) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            problem = f"raised {error!r} at {place.filename}, line {place.lineno},"
        else:
            problem = _problem(value)
            if not problem:
                return float(cast(float, value))
        self.failure = f"the reward {self._name} {problem} for the completion {completion[:200]!r}"
        return math.nan


def _problem(value: object) -> str:
    """Returns what is wrong with a reward's value, or an empty string."""
    if getattr(value, "shape", ()):
        return f"gave an array of shape {np.shape(cast(np.ndarray, value))}, not one number,"
    if not isinstance(value, Real | np.ndarray | np.bool_ | jax.Array) or np.asarray(value).dtype.kind in "cSU":
        return f"gave {value!r:.60}, not one number,"
    if not abs(cast(float, value)) <= _LARGEST:  # NaN fails this too.
        return f"gave {value!s:.60}, not a finite number within {_LARGEST:.0e},"
    return ""
