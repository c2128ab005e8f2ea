"""How long a player takes to choose."""

import maze_jax
from benchmarks.timing import Result, measure
from maze_jax.api.playing import choose_mazes
from maze_jax.env.stages import SCORED_STAGES


def explorer_moves(repeats: int) -> Result:
    """Measures moves a second, over one generated maze of each scored stage. The game's own step is counted too."""
    player = maze_jax.load_player("builtin:explorer")
    mazes = [chosen.maze for chosen in choose_mazes(count=len(SCORED_STAGES), split="valid")]

    def moves() -> int:
        return sum(game.steps for game in maze_jax.play(mazes, player).games)

    return measure(moves, repeats, warm_up=lambda: maze_jax.play(mazes[::4], player))
