"""What our rules say about walks: their true answers, the events on the way, and the trivial predictors' answers.

Shapes: R walks, T actions, A answers of each walk.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.env.cells import Side, Tile
from maze_jax.env.rules import Trajectory
from maze_jax.world.answers import AnswerFormat
from maze_jax.world.data.walks import Walk, ends_outside, in_chunks

# Each answers as the environment would, in a world that lacks something.
BASELINES = ("stay_put", "ignore_walls", "ignore_rivers")


class WalkStatistics(NamedTuple):
    """What happens in each walk, by which scores are broken down.

    Attributes:
        events: [R, T], each step's `EventKind`.
        drifted: [R, T], whether a river carried the player in that step.
        tried_before: [R, T], whether the step repeats an earlier action from the same cell.
        distinct_cells: [R], the number of cells that the walk stops on, its start included.
    """

    events: np.ndarray
    drifted: np.ndarray
    tried_before: np.ndarray
    distinct_cells: np.ndarray


class _Replay(NamedTuple):
    """Masks of the given answers that the rules give, and that staying put gives, and the fields of the statistics."""

    agrees: Tree
    staying_put_agrees: Tree
    statistics: Tree


def statistics_of(walks: Walk, answers: AnswerFormat) -> WalkStatistics:
    return WalkStatistics(*_replay(walks, answers, exit_opens=True).statistics)


def true_walks(walks: Walk, answers: AnswerFormat) -> Walk:
    """Returns the walks with the environment's own answers."""
    position, sentences = in_chunks(functools.partial(_true_answers, answers), walks)
    return walks.replace(position=position, sentences=sentences)


def mislabelled(walks: Walk, true: Walk, answers: AnswerFormat) -> np.ndarray:
    """Returns a mask of the walks that have a given answer which differs from the true one."""
    differs_RA = np.any(answers.values(walks) != answers.values(true), -1)
    return np.any(answers.asked(walks) & differs_RA, 1)


def score_baselines(walks: Walk, answers: AnswerFormat) -> dict[str, np.ndarray]:
    """Returns, for each trivial predictor, a mask [R, A] of the answers that it gets right."""
    maze = jax.device_get(walks.maze)
    is_river = (maze.tiles >= Tile.MOUTH) & (maze.tiles < Tile.PIT)
    no_walls = maze.replace(sides=np.where(maze.sides == Side.WALL, np.int8(Side.OPEN), maze.sides))
    no_rivers = maze.replace(tiles=np.where(is_river, np.int8(Tile.EMPTY), maze.tiles))
    real, without_walls, without_rivers = (
        _replay(walks.replace(maze=world), answers, exit_opens=False) for world in (maze, no_walls, no_rivers)
    )
    return dict(zip(BASELINES, (real.staying_put_agrees, without_walls.agrees, without_rivers.agrees), strict=True))


@functools.partial(jax.jit, static_argnums=0)
def _true_answers(answers: AnswerFormat, walks: Walk) -> tuple[jax.Array, jax.Array]:
    replayed = jax.vmap(lambda walk: answers.replay(walk, may_win=True)[0])(walks)
    return replayed.position, replayed.sentences


def _replay(walks: Walk, answers: AnswerFormat, *, exit_opens: bool) -> _Replay:
    return in_chunks(functools.partial(_replay_batch, answers, np.bool_(exit_opens)), walks)


# One program serves the statistics and every trivial predictor, since each would take longer to compile than to run.
@functools.partial(jax.jit, static_argnums=0)
def _replay_batch(answers: AnswerFormat, exit_opens: jax.Array, walks: Walk) -> _Replay:
    def of_one(walk: Walk) -> _Replay:
        replayed, trajectory = answers.replay(walk, may_win=exit_opens | ends_outside(walk))
        given = answers.values(walk)
        return _Replay(
            agrees=jnp.all(answers.values(replayed) == given, -1),
            staying_put_agrees=jnp.all(answers.values(answers.stay_put(walk)) == given, -1),
            statistics=_statistics(walk, trajectory),
        )

    return jax.vmap(of_one)(walks)


def _statistics(walk: Walk, trajectory: Trajectory) -> tuple[jax.Array, ...]:
    rows, columns = walk.maze.canvas
    steps = jnp.arange(len(walk.actions))

    # Cells are numbered row by row, and a move is numbered by its cell and its action.
    cells = jnp.concatenate([walk.maze.start[None], trajectory.states.position]) @ np.array([columns, 1], np.int32)
    visited = jnp.zeros(rows * columns, bool).at[cells].max(jnp.arange(len(cells)) <= walk.length)
    moves = 4 * cells[:-1] + walk.actions
    first_try = jnp.full(4 * rows * columns, len(steps)).at[moves].min(steps)
    return trajectory.events.kind, trajectory.events.drift > 0, first_try[moves] < steps, visited.sum()
