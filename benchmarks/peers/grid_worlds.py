"""Other grid worlds in JAX, each without its automatic reset and its observation, unless it says otherwise."""

import types
from typing import Any

import jax

from benchmarks.stepping import HIDDEN_BUDGET, best_batch
from benchmarks.timing import Result


def jumanji_maze(repeats: int) -> Result:
    import jumanji

    env = jumanji.make("Maze-v0")

    def step(_: Any, state: Any, action: jax.Array, key: jax.Array) -> tuple:
        state, outcome = env.step(state, action)
        return state, outcome.reward, outcome.last()

    return best_batch(lambda keys: ((), jax.vmap(env.reset)(keys)[0]), step, 4, repeats)


def jumanji_sokoban(repeats: int) -> Result:
    """On its two built-in 10x10 levels, since its other generators download theirs. A step costs the same on any."""
    from jumanji.environments.routing.sokoban import Sokoban, generator

    env = Sokoban(generator.ToyGenerator())

    def step(_: Any, state: Any, action: jax.Array, key: jax.Array) -> tuple:
        state, outcome = env.step(state, action)
        # Its shaped reward is dropped, so that both sides compute a step and a test of the win.
        return state, outcome.last(), outcome.last()

    return best_batch(lambda keys: ((), jax.vmap(env.reset)(keys)[0]), step, 4, repeats, most_bits=14)


def gymnax_four_rooms(repeats: int, auto_reset: bool = False) -> Result:
    """All players share a step's key, which spares it most of its random numbers."""
    import gymnax

    env, settings = gymnax.make("FourRooms-misc")

    def step(_: Any, state: Any, action: jax.Array, key: jax.Array) -> tuple:
        if not auto_reset:
            return env.step_env(key, state, action, settings)[1:4]
        _, state, reward, terminated, truncated, _ = env.step(key, state, action, settings)
        return state, reward, terminated | truncated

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


def xland_observed(repeats: int) -> Result:
    """With its own automatic reset, and its smallest view, of 3x3 cells. Each view is kept, so it is computed."""
    import xminigrid
    from xminigrid.wrappers import GymAutoResetWrapper

    env, settings = xminigrid.make("MiniGrid-Empty-8x8", view_size=3, max_steps=HIDDEN_BUDGET)
    env = GymAutoResetWrapper(env)

    def step(_: Any, before: Any, action: jax.Array, key: jax.Array) -> tuple:
        outcome = env.step(settings, before, action)
        return outcome, outcome.reward + before.observation.ravel()[action], outcome.last()

    def begin(keys: jax.Array) -> tuple[Any, Any]:
        return (), jax.vmap(lambda key: env.reset(settings, key))(keys)

    return best_batch(begin, step, env.num_actions(settings), repeats, most_bits=14)
