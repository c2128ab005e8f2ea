"""What the environment says about each walk, for checking labels and for breaking scores down."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from absl import logging

from maze_jax.env.rules import rollout
from maze_jax.world.answers.base import AnswerFormat
from maze_jax.world.data.dataset import WalkDataset
from maze_jax.world.data.walks import Walk, in_chunks


class WalkStatistics(NamedTuple):
    """For each walk: each step's `EventKind`, whether a river carried the player in it, and whether
    it repeats an earlier action from the same cell; and the number of distinct cells visited, the start included.
    """

    events: np.ndarray
    drifted: np.ndarray
    tried_before: np.ndarray
    distinct_cells: np.ndarray


def statistics_of(walks: Walk) -> WalkStatistics:
    return WalkStatistics(*in_chunks(_statistics, walks))


def true_walks(walks: Walk, answers: AnswerFormat) -> Walk:
    """The walks with the environment's own answers."""
    position, sentences = in_chunks(lambda chunk: _answers(chunk, answers), walks)
    return walks.replace(position=position, sentences=sentences)


def mislabelled(walks: Walk, true: Walk, answers: AnswerFormat) -> np.ndarray:
    """Marks the walks with a given answer that differs from the environment's."""
    return np.any(answers.asked(walks) & np.any(answers.values(walks) != answers.values(true), -1), 1)


def warn_of_wrong_labels(dataset: WalkDataset) -> None:
    if dataset.answers.is_foreign or not dataset.has_maps:
        return
    wrong = mislabelled(dataset.walks, true_walks(dataset.walks, dataset.answers), dataset.answers)
    if wrong.any():
        logging.warning(
            "Wrong labels: %d of %d records disagree with the environment, first at %s. `check` lists them.",
            *(wrong.sum(), len(dataset), dataset.source(int(wrong.argmax()))),
        )


@functools.partial(jax.jit, static_argnums=1)
def _answers(walks: Walk, answers: AnswerFormat) -> tuple[jax.Array, jax.Array]:
    replayed = jax.vmap(lambda walk: answers.replay(walk, may_win=True)[0])(walks)
    return replayed.position, replayed.sentences


@jax.jit
def _statistics(walks: Walk) -> tuple[jax.Array, ...]:
    def of_one(walk: Walk) -> tuple[jax.Array, ...]:
        trajectory = rollout(walk.maze, walk.actions)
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
