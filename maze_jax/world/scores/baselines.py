"""Trivial predictors. Each answers as the environment would, in a world that lacks something."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.cells import Side, Tile
from maze_jax.world.answers.base import AnswerFormat
from maze_jax.world.data.walks import Walk, ends_outside, in_chunks

BASELINES = ("stay_put", "ignore_walls", "ignore_rivers")


def mark_baselines(walks: Walk, answers: AnswerFormat) -> dict[str, np.ndarray]:
    """For each predictor, which of the walks' answers [R, A] it gets right."""
    right_RPA = in_chunks(functools.partial(_evaluate, answers), walks)
    return dict(zip(BASELINES, right_RPA.swapaxes(0, 1), strict=True))


@functools.partial(jax.jit, static_argnums=0)
def _evaluate(answers: AnswerFormat, walks: Walk) -> jax.Array:
    def of_one(walk: Walk) -> jax.Array:
        maze = walk.maze
        no_walls = jnp.where(maze.sides == Side.WALL, jnp.int8(Side.OPEN), maze.sides)
        no_rivers = jnp.where((maze.tiles >= Tile.MOUTH) & (maze.tiles < Tile.PIT), jnp.int8(Tile.EMPTY), maze.tiles)

        def answer(sides: jax.Array, tiles: jax.Array) -> jax.Array:
            simpler = walk.replace(maze=maze.replace(sides=sides, tiles=tiles))
            return answers.values(answers.replay(simpler, ends_outside(walk))[0])

        guesses = jax.vmap(answer)(jnp.stack([no_walls, maze.sides]), jnp.stack([maze.tiles, no_rivers]))
        still = answers.values(answers.stay_put(walk))
        return jnp.all(jnp.concatenate([still[None], guesses]) == answers.values(walk), -1)

    return jax.vmap(of_one)(walks)
