"""The hidden game through Gymnasium."""

import gymnasium
import numpy as np

import maze_jax.gym  # noqa: F401 (registers the environments)
from benchmarks.gym_loop import play
from benchmarks.timing import Result, measure

_FAMILY = "8x8-rivers"
_GAMES = 4096


def steps(renders: bool, repeats: int) -> Result:
    return play(gymnasium.make("MazeJax-v0", family=_FAMILY, render_mode="rgb_array"), repeats, renders=renders)


def vector_steps(repeats: int) -> Result:
    """Measures steps a second over all games, each with its `info`."""
    envs = gymnasium.make_vec("MazeJaxVec-v0", _GAMES, family=_FAMILY)
    envs.reset(seed=0)
    actions_TB = np.random.default_rng(0).integers(4, size=(100, _GAMES))

    def call() -> int:
        for actions in actions_TB:
            envs.step(actions)
        return actions_TB.size

    return measure(call, repeats) | {"batch": _GAMES}
