"""The loop in which every environment is timed."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.timing import Result, measure

# From an environment's shared arrays, a state, an action and a key, to the next state, the reward and `done`.
Step = Callable[[Any, Any, jax.Array, jax.Array], tuple[Any, jax.Array, jax.Array]]


def best_batch(begin: Callable[[jax.Array], tuple[Any, Any]], step: Step, actions: int, repeats: int) -> Result:
    """`begin` makes the shared arrays and a state for each key. It and the drawing of actions are not timed."""
    on_cpu = jax.default_backend() == "cpu"
    sizes, total = (
        ((64, 256, 1024, 4096, 16_384, 65_536), 1 << 22) if on_cpu else ((1 << 14, 1 << 17, 1 << 20), 1 << 28)
    )

    @jax.jit
    def play(shared: Any, states: Any, actions_TB: jax.Array, keys_T: jax.Array) -> Any:
        def advance(carry: tuple, drawn: tuple) -> tuple[tuple, None]:
            states, rewards, done = jax.vmap(step, (None, 0, 0, None))(shared, carry[0], *drawn)
            return (states, carry[1] + rewards + done), None

        return jax.lax.scan(advance, (states, jnp.zeros(actions_TB.shape[1])), (actions_TB, keys_T))[0]

    def at_size(size: int) -> Result:
        key = jax.random.key(0)
        drawn = jax.random.randint(key, (total // size, size), 0, actions), jax.random.split(key, total // size)
        arguments = jax.block_until_ready((*jax.jit(begin)(jax.random.split(key, size)), *drawn))
        return measure(lambda: jax.block_until_ready(play(*arguments)) and total, repeats) | {"batch": size}

    return max(map(at_size, sizes), key=lambda result: result["median"])
