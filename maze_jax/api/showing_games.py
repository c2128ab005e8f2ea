"""A game of a player's, as `show` draws it."""

import os
from collections.abc import Sequence
from typing import cast

import numpy as np

from maze_jax.agents.explorer.picture import explorer_scene
from maze_jax.agents.explorer.player import Explorer
from maze_jax.api.playing import choose_mazes, load_player, play
from maze_jax.api.run_players import player_of
from maze_jax.config.options import RecordOptions
from maze_jax.env.arguments import check_listed
from maze_jax.env.cells import ALL_ACTIONS
from maze_jax.env.maze import Maze
from maze_jax.errors import RunError
from maze_jax.game.players import Player
from maze_jax.reporting.scene import Scene
from maze_jax.text.maps import parse_map
from maze_jax.training.stored import StoredRun

_USUAL_STAGE = "stage:CLASSIC/MEDIUM/rivers+pits/5x5"
# That stage's maze for seed 0. To generate it would take a third of the first command's time, in compiling.
_FIRST_MAP = """\
+---+---+---+---+---+
|   |     S   v   < |
+   +   +   +   +   +
| K     |     v | 3 |
+---+---+   +   +   +
|   |   |     v     |
+   +   +   +   +   +
|     2 | m   <
+   +   +   +---+   +
| T |         E   1 |
+---+---+---+---+---+"""
_FIRST_BUDGET = 100


def game_scene(
    source: StoredRun | Player | str | os.PathLike[str] | None,
    maze: Maze | None,
    actions: Sequence[int] | None,
    options: RecordOptions,
    *,
    trust_code: bool,
) -> Scene:
    """Returns the game that a player plays, or else these actions. The explorer's has its beliefs along the way."""
    if isinstance(source, StoredRun):
        player = player_of(source)
    elif isinstance(source, str | os.PathLike):
        player = load_player(source, trust_code=trust_code)
    else:
        player = cast(Player, source)
    if maze is None and not (options.family or options.seed):
        maze = parse_map(_FIRST_MAP).replace(budget=np.asarray(_FIRST_BUDGET, np.int32))
    elif maze is None:
        maze = choose_mazes(family=options.family or _USUAL_STAGE, count=1, seed=options.seed)[0].maze
    if actions is None:
        report = play(maze, player, seed=options.seed)
        [game] = report.games
        if game.is_unfinished:
            raise RunError(f"the game ended after {game.steps} actions: {game.cause}")
        actions = [ALL_ACTIONS.index(word) for word in game.actions]
    check_listed(maze, actions)
    if isinstance(player, Explorer):
        return explorer_scene(player, maze, [ALL_ACTIONS[action] for action in actions])
    return Scene.of(maze, actions)
