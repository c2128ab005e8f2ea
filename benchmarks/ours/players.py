"""How long a player takes to choose."""

import time

import maze_jax
from benchmarks.timing import Result, summarise
from maze_jax.api.playing import choose_mazes
from maze_jax.env.stages import SCORED_STAGES


def explorer_moves(repeats: int) -> Result:
    """Measures milliseconds a move, over one generated maze of each scored stage.

    The game's own step is counted too.
    """
    player = maze_jax.load_player("builtin:explorer")
    mazes = [chosen.maze for chosen in choose_mazes(count=len(SCORED_STAGES), split="valid")]
    maze_jax.play(mazes[::4], player)  # To compile.
    milliseconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        games = maze_jax.play(mazes, player).games
        milliseconds.append(1000 * (time.perf_counter() - began) / sum(game.steps for game in games))
    return summarise(milliseconds)
