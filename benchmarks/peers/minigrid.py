"""MiniGrid, the grid world that most Gymnasium code has met."""

from benchmarks.gym_loop import play
from benchmarks.timing import Result


def steps(renders: bool, repeats: int) -> Result:
    import gymnasium
    import minigrid  # noqa: F401 (registers its environments)

    return play(gymnasium.make("MiniGrid-Empty-8x8-v0", render_mode="rgb_array"), repeats, renders=renders)
