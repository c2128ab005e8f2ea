"""Gymnasium environments, ours and MiniGrid's, in the same Python loop and under the wrappers that `make` adds."""

from typing import Any

import numpy as np

from benchmarks.timing import Result, measure

_ACTIONS = 2000


def play(env: Any, repeats: int, *, renders: bool) -> Result:
    """Measures random steps a second, resets included. With `renders`, a frame is drawn after each."""
    random = np.random.default_rng(0)
    env.reset(seed=0)

    def call() -> int:
        for action in random.integers(env.action_space.n, size=_ACTIONS).tolist():
            _, _, terminated, truncated, _ = env.step(action)
            if renders:
                env.render()
            if terminated or truncated:
                env.reset()
        return _ACTIONS

    result = measure(call, repeats)
    return result | {"frame": "x".join(map(str, env.render().shape[:2]))} if renders else result
