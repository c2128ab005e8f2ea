"""What the environment says about each walk, for checking labels and for breaking scores down."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.data.walks import Walk, replay, take
from maze_jax.formats.sentences import ABSENT

_CELLS_PER_CALL = 1 << 20


class Facts(NamedTuple):
    """For each walk: the true answers, each step's `EventKind`, whether that step repeats an earlier action from
    the same cell, and the number of distinct cells visited, the start included.
    """

    position: np.ndarray
    sentences: np.ndarray
    events: np.ndarray
    tried_before: np.ndarray
    distinct_cells: np.ndarray


def facts_of(walks: Walk, *, is_trace: bool) -> Facts:
    count, (rows, columns) = len(walks.length), walks.maze.canvas
    chunk = min(count, max(1, _CELLS_PER_CALL // (rows * columns + walks.actions.shape[1])))
    parts = [
        jax.device_get(_facts(take(walks, np.minimum(np.arange(begin, begin + chunk), count - 1)), is_trace))
        for begin in range(0, count, chunk)
    ]
    return Facts(*(np.concatenate(column)[:count] for column in zip(*parts, strict=True)))


def mislabelled(walks: Walk, facts: Facts, *, is_trace: bool) -> np.ndarray:
    """Marks the walks with a given answer that differs from the environment's."""
    if is_trace:
        given = (np.arange(walks.actions.shape[1]) < walks.length[:, None]) & (walks.sentences != ABSENT)
        return np.any(given & (walks.sentences != facts.sentences), 1)
    return np.any(walks.position != facts.position, 1)


@functools.partial(jax.jit, static_argnums=1)
def _facts(walks: Walk, is_trace: bool) -> tuple[jax.Array, ...]:
    def of_one(walk: Walk) -> tuple[jax.Array, ...]:
        replayed, trajectory = replay(walk, is_trace=is_trace)
        (rows, columns), steps = walk.maze.canvas, jnp.arange(len(walk.actions))
        cells = jnp.concatenate([walk.maze.start[None], trajectory.states.position]) @ np.array([columns, 1], np.int32)
        visited = jnp.zeros(rows * columns, bool).at[cells].max(jnp.arange(len(cells)) <= walk.length)
        moves = 4 * cells[:-1] + walk.actions
        first_try = jnp.full(4 * rows * columns, len(steps)).at[moves].min(steps)
        return (
            replayed.position,
            replayed.sentences,
            trajectory.events.kind,
            first_try[moves] < steps,
            visited.sum(),
        )

    return jax.vmap(of_one)(walks)
