"""The loop in which every environment is timed."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.timing import Result, measure

HIDDEN_BUDGET = 128  # Of an episode with a partial view: short enough that resets happen.
# From an environment's shared arrays, a state, an action and a key, to the next state, the reward and `done`.
Step = Callable[[Any, Any, jax.Array, jax.Array], tuple[Any, jax.Array, jax.Array]]


def best_batch(
    begin: Callable[[jax.Array], tuple[Any, Any]], step: Step, actions: int, repeats: int, most_bits: int = 18
) -> Result:
    """Measures steps a second. `begin` makes the shared arrays and a state for each key, and is not timed.

    Each device plays a batch of its own. On a CPU that has at most `2 ** most_bits` players.
    """
    on_cpu = jax.default_backend() == "cpu"
    devices = jax.local_device_count()
    tried = [bits for bits in (8, 9, 12, 14, 16, 18) if bits <= most_bits] if on_cpu else (14, 17, 20)
    sizes = [1 << bits for bits in tried]
    total = 1 << (22 if on_cpu else 28)

    @jax.pmap
    def play(shared: Any, states: Any, actions_TB: jax.Array, keys_T: jax.Array) -> Any:
        def advance(carry: tuple, drawn: tuple) -> tuple[tuple, None]:
            states, rewards, done = jax.vmap(step, (None, 0, 0, None))(shared, carry[0], *drawn)
            return (states, carry[1] + rewards + done), None

        return jax.lax.scan(advance, (states, jnp.zeros(actions_TB.shape[1])), (actions_TB, keys_T))[0]

    def at_size(size: int, repeats: int) -> Result:
        def prepare(seed: jax.Array) -> tuple:
            first, moves, steps = jax.random.split(jax.random.key(seed), 3)
            drawn = jax.random.randint(moves, (total // size, size), 0, actions)
            return *begin(jax.random.split(first, size)), drawn, jax.random.split(steps, total // size)

        arguments = jax.block_until_ready(jax.pmap(prepare)(jnp.arange(devices)))
        result = measure(lambda: jax.block_until_ready(play(*arguments)) and total * devices, repeats)
        return result | {"batch": size * devices, "devices": devices}

    # The best size is measured anew, since the best of several noisy rates is too high.
    trials = {size: at_size(size, 1) for size in sizes}
    best = max(sizes, key=lambda size: trials[size]["median"])
    return at_size(best, repeats) | {"compile_seconds": trials[best]["compile_seconds"]}
