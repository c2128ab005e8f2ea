"""What our rules say about walks: their true answers, the events on the way, and the trivial predictors' answers.

Shapes: R walks, T actions, A answers of each walk, P trivial predictors.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.cells import Side, Tile
from maze_jax.env.rules import rollout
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


def statistics_of(walks: Walk) -> WalkStatistics:
    return WalkStatistics(*in_chunks(_statistics, walks))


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
    right_RPA = in_chunks(functools.partial(_baselines_right, answers), walks)
    return dict(zip(BASELINES, right_RPA.swapaxes(0, 1), strict=True))


@functools.partial(jax.jit, static_argnums=0)
def _true_answers(answers: AnswerFormat, walks: Walk) -> tuple[jax.Array, jax.Array]:
    replayed = jax.vmap(lambda walk: answers.replay(walk, may_win=True)[0])(walks)
    return replayed.position, replayed.sentences


@jax.jit
@jax.vmap
def _statistics(walk: Walk) -> tuple[jax.Array, ...]:
    trajectory = rollout(walk.maze, walk.actions)
    rows, columns = walk.maze.canvas
    steps = jnp.arange(len(walk.actions))

    # Cells are numbered row by row, and a move is numbered by its cell and its action.
    cells = jnp.concatenate([walk.maze.start[None], trajectory.states.position]) @ np.array([columns, 1], np.int32)
    visited = jnp.zeros(rows * columns, bool).at[cells].max(jnp.arange(len(cells)) <= walk.length)
    moves = 4 * cells[:-1] + walk.actions
    first_try = jnp.full(4 * rows * columns, len(steps)).at[moves].min(steps)
    return trajectory.events.kind, trajectory.events.drift > 0, first_try[moves] < steps, visited.sum()


@functools.partial(jax.jit, static_argnums=0)
def _baselines_right(answers: AnswerFormat, walks: Walk) -> jax.Array:
    def of_one(walk: Walk) -> jax.Array:
        maze = walk.maze
        no_walls = jnp.where(maze.sides == Side.WALL, jnp.int8(Side.OPEN), maze.sides)
        no_rivers = jnp.where((maze.tiles >= Tile.MOUTH) & (maze.tiles < Tile.PIT), jnp.int8(Tile.EMPTY), maze.tiles)

        def answer(sides: jax.Array, tiles: jax.Array) -> jax.Array:
            simpler = walk.replace(maze=maze.replace(sides=sides, tiles=tiles))
            return answers.values(answers.replay(simpler, ends_outside(walk))[0])

        # With `vmap`, the rules are compiled once for both simpler worlds.
        guesses = jax.vmap(answer)(jnp.stack([no_walls, maze.sides]), jnp.stack([maze.tiles, no_rivers]))
        still = answers.values(answers.stay_put(walk))
        return jnp.all(jnp.concatenate([still[None], guesses]) == answers.values(walk), -1)

    return jax.vmap(of_one)(walks)
