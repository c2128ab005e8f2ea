"""Grids and replies, written on the device as maze tokens.

The tokens are also the vocabulary of a model that starts from scratch, so stored runs rely on their order.
"""

import dataclasses
import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.alphamaze.puzzles import Puzzle, Route
from maze_jax.alphamaze.text import strings
from maze_jax.env.cells import ACTION_WORDS, Side
from maze_jax.env.maze import only
from maze_jax.lm.decoder import PAD_ID
from maze_jax.nn.sequences import digits, squeeze

END, REPLY, _LINE, _GAP, _THINK, _THOUGHT, _STEP, _DIGITS = range(8)
_GO = _DIGITS + 10
_RESETS = _GO + 4
_MARKERS = _RESETS + len(strings.RESET_MESSAGES)
_BLANK, _ORIGIN, _TARGET = (_MARKERS + strings.MARKERS.index(name) for name in ("blank", "origin", "target"))
_WALLS = _MARKERS + len(strings.MARKERS)
_COORDINATES = _WALLS + 16


def answered_route(completion: jax.Array, *, needs_thinking: bool) -> Route:
    """Returns the moves that `parse.py` would find in the text of these tokens."""
    closed = jnp.cumsum(completion == _THOUGHT)
    is_bare = (closed[-1] == 0) & ~jnp.any(completion == _THINK) & (not needs_thinking)
    is_move = (completion >= _MARKERS) & (completion < _MARKERS + 4) & ((closed == 1) | is_bare)
    moves = squeeze(jnp.where(is_move, completion - _MARKERS, PAD_ID), len(completion), PAD_ID)[0]
    return Route(jnp.maximum(moves, 0).astype(jnp.int8), is_move.sum())


@dataclasses.dataclass(frozen=True)
class MazeTokens:
    """The tokens for boards up to a size, in one spelling."""

    board: tuple[int, int]
    spelling: str = "bars"

    @functools.cached_property
    def texts(self) -> tuple[str, ...]:
        names = [*strings.MARKERS, *(strings.WALLS[closed] for closed in range(16)), *strings.coordinates(self.board)]
        return (
            *("<|end|>", "<|reply|>", "\n", "\n\n", strings.THINK, strings.THOUGHT, "Step ", *"0123456789"),
            *(f": Go {word}\n" for word in ACTION_WORDS),
            *(f"\n{message}\nRESET\n" for message in strings.RESET_MESSAGES),
            *(strings.token(name, self.spelling) for name in names),
        )

    def text(self, ids: Iterable[int]) -> str:
        return "".join([self.texts[number] for number in ids if number != PAD_ID])

    def grid(self, puzzle: Puzzle, marked: jax.Array | None = None, move: jax.Array | int = 0) -> jax.Array:
        """Returns the tokens of the maze, which must fill its canvas. The cell `marked` carries `move`."""
        maze = puzzle.maze
        rows, columns = puzzle.maze.canvas
        markers = jnp.where(only(maze.start, maze.canvas), _ORIGIN, _BLANK)
        if marked is not None:
            markers = jnp.where(only(marked, maze.canvas), _MARKERS + jnp.int32(move), markers)
        markers = jnp.where(only(puzzle.target, maze.canvas), _TARGET, markers)
        walls = _WALLS + jnp.sum((maze.sides != Side.OPEN) << jnp.arange(4), -1)
        places = _COORDINATES + np.arange(rows)[:, None] * self.board[1] + np.arange(columns)
        lines = jnp.stack([jnp.asarray(places), walls, markers], -1).reshape(rows, -1)
        return jnp.pad(lines, ((0, 0), (0, 1)), constant_values=_LINE).ravel()[:-1]

    def direct(self, solution: Route) -> jax.Array:
        taken = jnp.arange(len(solution.moves)) < solution.length
        return jnp.where(taken, _MARKERS + jnp.int32(solution.moves), PAD_ID)

    def step_by_step(self, puzzle: Puzzle, solution: Route, wrong: Route | None = None) -> jax.Array:
        """Returns the reply that redraws the maze at every move, after any wrong walks."""
        parts = [jnp.array([_THINK])]
        if wrong is not None:
            several = jnp.count_nonzero(wrong.length) > 1
            parts.append(jax.vmap(lambda route: self._reset(puzzle, route, several))(wrong).ravel())
        padded = jnp.concatenate([*parts, self._trace(puzzle, solution), jnp.array([_THOUGHT]), self.direct(solution)])
        return squeeze(padded, len(padded), PAD_ID)[0]

    def _trace(self, puzzle: Puzzle, route: Route) -> jax.Array:
        def block(index: jax.Array, cell: jax.Array, move: jax.Array) -> jax.Array:
            opening = jnp.array([jnp.where(index > 0, _GAP, PAD_ID), _STEP])
            number = digits(index + 1, len(route.moves), zero=_DIGITS, pad=PAD_ID)
            whole = jnp.concatenate([opening, number, _GO + jnp.int32(move)[None], self.grid(puzzle, cell, move)])
            return jnp.where(index < route.length, whole, PAD_ID)

        return jax.vmap(block)(jnp.arange(len(route.moves)), route.cells(puzzle.maze.start)[:-1], route.moves).ravel()

    def _reset(self, puzzle: Puzzle, route: Route, several: jax.Array) -> jax.Array:
        dead_end = jnp.sum(puzzle.maze.sides[*route.cells(puzzle.maze.start)[-1]] == Side.OPEN) == 1
        message = jnp.where(route.length > 0, _RESETS + 2 * several + dead_end, PAD_ID)
        return jnp.append(self._trace(puzzle, route), message)
