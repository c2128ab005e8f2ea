"""MazeBench's judge, which walks an answer through the environment."""

import enum
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.data.problems import LEVELS, level_of
from maze_jax.env.puzzles import Puzzle, Route, solve
from maze_jax.env.rules import EventKind, rollout
from maze_jax.scoring.intervals import wilson


class Verdict(enum.IntEnum):
    SOLVED = 0
    NO_ANSWER = 1
    HIT_A_WALL = 2
    ENDED_ELSEWHERE = 3

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


def judge(puzzle: Puzzle, route: Route) -> tuple[jax.Array, jax.Array]:
    """The `Verdict`, and how many moves were made before any wall. Detours are allowed; only the end counts."""
    trajectory = rollout(puzzle.maze, route.moves)
    blocked = (trajectory.events.kind != EventKind.EMPTY) & (jnp.arange(len(route.moves)) < route.length)
    astray = jnp.any(trajectory.states.position[route.length - 1] != puzzle.target)
    failures = [Verdict.NO_ANSWER, Verdict.HIT_A_WALL, Verdict.ENDED_ELSEWHERE]
    verdict = jnp.select([route.length == 0, blocked.any(), astray], list(map(int, failures)), int(Verdict.SOLVED))
    return verdict, jnp.where(blocked.any(), blocked.argmax(), route.length)


judge_all = jax.jit(jax.vmap(judge))


def stack_routes(answers: Sequence[Sequence[int]], room: int = 0) -> Route:
    """Lists of moves as NumPy arrays. Without `room`, their width is a power of two, so that few shapes compile."""
    lengths: Any = np.array(list(map(len, answers)), np.int32)
    moves: Any = np.zeros((len(answers), room or max(32, 1 << int(lengths.max()).bit_length())), np.int8)
    for row, answer in zip(moves, answers, strict=True):
        row[: len(answer)] = answer
    return Route(moves, lengths)


def judge_tables(tables: Sequence[Puzzle], answers: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """For the rows of the tables in turn: the verdicts, and the lengths of the shortest ways."""
    ends = np.cumsum([len(table.target) for table in tables])
    own = [answers[end - len(table.target) : end] for table, end in zip(tables, ends, strict=True)]
    verdicts = [judge_all(table, stack_routes(moves))[0] for table, moves in zip(tables, own, strict=True)]
    return np.concatenate(verdicts), np.concatenate([jax.jit(jax.vmap(solve))(table).length for table in tables])


def summarise_verdicts(verdicts: np.ndarray, moves: np.ndarray, fewest_moves: np.ndarray) -> dict[str, Any]:
    solved, levels = verdicts == Verdict.SOLVED, level_of(fewest_moves)

    def of_rows(rows: np.ndarray) -> dict[str, Any]:
        share, count = float(solved[rows].mean()), int(rows.sum())
        shortest = float(np.mean((solved & (moves == fewest_moves))[rows]))
        failures = {kind.name.lower(): int(np.sum(verdicts[rows] == kind)) for kind in list(Verdict)[1:]}
        scores = {"records": count, "solved": share, "interval": wilson(share, count)}
        return scores | {"shortest": shortest, "failures": failures}

    by_level = {LEVELS[level]: of_rows(levels == level) for level in np.unique(levels)}
    return {"accuracy": float(solved.mean()), **of_rows(levels >= 0), "by_level": by_level}
