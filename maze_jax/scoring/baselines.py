"""Trivial predictors. Each answers as the environment would, in a world that lacks something."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.data.walks import Walk, ends_outside, in_chunks, replay
from maze_jax.env.maze import Side, Tile
from maze_jax.env.rules import initial_state, step
from maze_jax.formats.sentences import sentence_for

BASELINES = ("stay_put", "ignore_walls", "ignore_rivers")


def mark_baselines(walks: Walk, *, is_trace: bool) -> dict[str, np.ndarray]:
    """For each predictor, which of the walks' answers [R, A] it gets right."""
    right_RPA = in_chunks(functools.partial(_mark, is_trace=is_trace), walks)
    return dict(zip(BASELINES, right_RPA.swapaxes(0, 1), strict=True))


@functools.partial(jax.jit, static_argnames="is_trace")
def _mark(walks: Walk, is_trace: bool) -> jax.Array:
    def of_one(walk: Walk) -> jax.Array:
        maze = walk.maze
        no_walls = jnp.where(maze.sides == Side.WALL, jnp.int8(Side.OPEN), maze.sides)
        no_rivers = jnp.where((maze.tiles >= Tile.MOUTH) & (maze.tiles < Tile.PIT), jnp.int8(Tile.EMPTY), maze.tiles)

        def answer(sides: jax.Array, tiles: jax.Array) -> Walk:
            simpler = walk.replace(maze=maze.replace(sides=sides, tiles=tiles))
            return replay(simpler, is_trace=is_trace, may_win=ends_outside(walk))[0]

        guesses = jax.vmap(answer)(jnp.stack([no_walls, maze.sides]), jnp.stack([maze.tiles, no_rivers]))
        if not is_trace:
            return jnp.all(jnp.concatenate([maze.start[None], guesses.position]) == walk.position, 1, keepdims=True)
        # On a trace, to stay put is to take every action from the first cell, empty-handed.
        events = jax.vmap(lambda action: step(maze, initial_state(maze), action)[1])(walk.actions)
        return jnp.concatenate([sentence_for(walk.actions, events)[None], guesses.sentences]) == walk.sentences

    return jax.vmap(of_one)(walks)
