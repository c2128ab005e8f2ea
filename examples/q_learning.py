"""Tabular Q-learning on one maze, with 256 players at once: python examples/q_learning.py"""

import jax
import jax.numpy as jnp

import maze_jax
from maze_jax.env import Observation

PLAYERS = 256
STEPS = 2000
MAX_STEPS = 100
DISCOUNT = 0.95
EXPLORATION = 0.3


def index(observation: Observation) -> tuple[jax.Array, ...]:
    player = observation.player
    return player.position[:, 0], player.position[:, 1], player.has_key + player.has_treasure.astype(int)


@jax.jit
def learn(env: maze_jax.MazeEnv, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns for each step, how many episodes were won, and how many ran out of time."""

    def update(carry: tuple, key: jax.Array) -> tuple[tuple, tuple]:
        values, states, before = carry
        choice_key, chance_key = jax.random.split(key)
        greedy = values[index(before)] * (jax.random.uniform(chance_key, (PLAYERS, 1)) > EXPLORATION)
        actions = jnp.argmax(greedy + jax.random.uniform(choice_key, greedy.shape, maxval=1e-6), 1)
        states, outcome = jax.vmap(env.step)(states, actions)
        # `observation` may already show the next episode, so the target comes from `final_observation`.
        future = values[index(outcome.final_observation)].max(1) * ~outcome.terminated
        values = values.at[*index(before), actions].set(outcome.reward + DISCOUNT * future)
        return (values, states, outcome.observation), (outcome.terminated.sum(), outcome.truncated.sum())

    reset_key, step_key = jax.random.split(key)
    states, first = jax.vmap(env.reset)(jax.random.split(reset_key, PLAYERS))
    values = jnp.zeros((*env.mazes.canvas, 3, env.num_actions))
    return jax.lax.scan(update, (values, states, first.observation), jax.random.split(step_key, STEPS))[1]


if __name__ == "__main__":
    maze = maze_jax.generate_maze(jax.random.key(0), "4x4-keys")
    print(maze_jax.render_map(maze))
    won, lost = learn(maze_jax.MazeEnv.create(maze, max_steps=MAX_STEPS), jax.random.key(1))
    for name, steps in (("first", slice(MAX_STEPS)), ("last", slice(-MAX_STEPS, None))):
        print(f"The {name} {MAX_STEPS} steps: {won[steps].sum()} episodes won, {lost[steps].sum()} out of time")
