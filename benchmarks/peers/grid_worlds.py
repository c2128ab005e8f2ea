"""Other grid worlds in JAX, each without its automatic reset and without its observation."""

import types
from typing import Any

import jax

from benchmarks.stepping import best_batch
from benchmarks.timing import Result


def jumanji_maze(repeats: int) -> Result:
    import jumanji

    env = jumanji.make("Maze-v0")

    def step(_: Any, state: Any, action: jax.Array, key: jax.Array) -> tuple:
        state, outcome = env.step(state, action)
        return state, outcome.reward, outcome.last()

    return best_batch(lambda keys: ((), jax.vmap(env.reset)(keys)[0]), step, 4, repeats)


def gymnax_four_rooms(repeats: int) -> Result:
    """All players share a step's key, which spares it most of its random numbers."""
    import gymnax

    env, settings = gymnax.make("FourRooms-misc")

    def step(_: Any, state: Any, action: jax.Array, key: jax.Array) -> tuple:
        return env.step_env(key, state, action, settings)[1:4]

    return best_batch(lambda keys: ((), jax.vmap(env.reset_env, (0, None))(keys, settings)[1]), step, 4, repeats)


def xland_minigrid(repeats: int) -> Result:
    import xminigrid

    env, settings = xminigrid.make("MiniGrid-Empty-8x8")

    def step(_: Any, state: Any, action: jax.Array, key: jax.Array) -> tuple:
        outcome = env.step(settings, types.SimpleNamespace(state=state), action)
        return outcome.state, outcome.reward, outcome.last()

    def begin(keys: jax.Array) -> tuple[Any, Any]:
        return (), jax.vmap(lambda key: env.reset(settings, key).state)(keys)

    return best_batch(begin, step, env.num_actions(settings), repeats)
