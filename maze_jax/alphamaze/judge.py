"""MazeBench's judge, which walks an answer through the environment."""

import enum
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.alphamaze.puzzles import Puzzle, Route, solve
from maze_jax.env.rules import EventKind, rollout


class Verdict(enum.IntEnum):
    SOLVED = 0
    NO_ANSWER = 1
    HIT_A_WALL = 2
    ENDED_ELSEWHERE = 3

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


def judge(puzzle: Puzzle, route: Route) -> tuple[jax.Array, jax.Array]:
    """Returns the `Verdict`, and how many moves were made before any wall. Detours are allowed; only the end counts."""
    trajectory = rollout(puzzle.maze, route.moves)
    blocked = (trajectory.events.kind != EventKind.EMPTY) & (jnp.arange(len(route.moves)) < route.length)
    astray = jnp.any(trajectory.states.position[route.length - 1] != puzzle.target)
    failures = [Verdict.NO_ANSWER, Verdict.HIT_A_WALL, Verdict.ENDED_ELSEWHERE]
    verdict = jnp.select([route.length == 0, blocked.any(), astray], list(map(int, failures)), int(Verdict.SOLVED))
    return verdict, jnp.where(blocked.any(), blocked.argmax(), route.length)


judge_all = jax.jit(jax.vmap(judge))
_solve_all = jax.jit(jax.vmap(solve))


def stack_routes(answers: Sequence[Sequence[int]], room: int = 0) -> Route:
    """Stacks lists of moves as NumPy arrays. Without `room`, their width is a power of two, so few shapes compile."""
    lengths: Tree = np.array(list(map(len, answers)), np.int32)
    moves: Tree = np.zeros((len(answers), room or max(32, 1 << int(lengths.max()).bit_length())), np.int8)
    for row, answer in zip(moves, answers, strict=True):
        row[: len(answer)] = answer
    return Route(moves, lengths)


def judge_tables(tables: Sequence[Puzzle], answers: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the verdicts, and the lengths of the shortest ways, for the rows of the tables in turn."""
    ends = np.cumsum([len(table.target) for table in tables])
    by_table = [answers[end - len(table.target) : end] for table, end in zip(tables, ends, strict=True)]
    verdicts = [judge_all(table, stack_routes(moves))[0] for table, moves in zip(tables, by_table, strict=True)]
    return np.concatenate(verdicts), np.concatenate([_solve_all(table).length for table in tables])
