"""What the environment says about each walk, for checking labels and for breaking scores down."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from absl import logging

from maze_jax.data.files import Table
from maze_jax.data.walks import Walk, in_chunks, replay
from maze_jax.formats.sentences import ABSENT


class Facts(NamedTuple):
    """For each walk: each step's `EventKind`, whether a river carried the player in it, and whether
    it repeats an earlier action from the same cell; and the number of distinct cells visited, the start included.
    """

    events: np.ndarray
    drifted: np.ndarray
    tried_before: np.ndarray
    distinct_cells: np.ndarray


def facts_of(walks: Walk, *, is_trace: bool) -> Facts:
    return Facts(*in_chunks(lambda chunk: _facts(chunk, is_trace), walks))


def true_walks(walks: Walk, *, is_trace: bool) -> Walk:
    """The walks with the environment's own answers."""
    position, sentences = in_chunks(lambda chunk: _answers(chunk, is_trace), walks)
    return walks.replace(position=position, sentences=sentences)


def mislabelled(walks: Walk, true: Walk, *, is_trace: bool) -> np.ndarray:
    """Marks the walks with a given answer that differs from the environment's."""
    if is_trace:
        given = (np.arange(walks.actions.shape[1]) < walks.length[:, None]) & (walks.sentences != ABSENT)
        return np.any(given & (walks.sentences != true.sentences), 1)
    return np.any(walks.position != true.position, 1)


def warn_of_wrong_labels(table: Table, *, is_trace: bool) -> None:
    wrong = mislabelled(table.walks, true_walks(table.walks, is_trace=is_trace), is_trace=is_trace)
    if wrong.any():
        logging.warning(
            "Wrong labels: %d of %d records disagree with the environment, first at %s. `check` lists them.",
            *(wrong.sum(), len(table), table.source(int(wrong.argmax()))),
        )


@functools.partial(jax.jit, static_argnums=1)
def _answers(walks: Walk, is_trace: bool) -> tuple[jax.Array, jax.Array]:
    replayed = jax.vmap(lambda walk: replay(walk, is_trace=is_trace, may_win=True)[0])(walks)
    return replayed.position, replayed.sentences


@functools.partial(jax.jit, static_argnums=1)
def _facts(walks: Walk, is_trace: bool) -> tuple[jax.Array, ...]:
    def of_one(walk: Walk) -> tuple[jax.Array, ...]:
        trajectory = replay(walk, is_trace=is_trace, may_win=True)[1]
        (rows, columns), steps = walk.maze.canvas, jnp.arange(len(walk.actions))
        cells = jnp.concatenate([walk.maze.start[None], trajectory.states.position]) @ np.array([columns, 1], np.int32)
        visited = jnp.zeros(rows * columns, bool).at[cells].max(jnp.arange(len(cells)) <= walk.length)
        moves = 4 * cells[:-1] + walk.actions
        first_try = jnp.full(4 * rows * columns, len(steps)).at[moves].min(steps)
        return (
            trajectory.events.kind,
            trajectory.events.drift > 0,
            first_try[moves] < steps,
            visited.sum(),
        )

    return jax.vmap(of_one)(walks)
