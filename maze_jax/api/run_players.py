"""The player of a stored run."""

from absl import logging

from maze_jax.agents.task import PlayerTask
from maze_jax.aliases import Tree
from maze_jax.errors import InputError
from maze_jax.game.players import Player
from maze_jax.training.stored import StoredRun


def player_of(run: StoredRun) -> Player:
    if not isinstance(run.task, PlayerTask):
        raise InputError(
            f"a run of the {run.task.config.task} task cannot play the hidden game; train configs/explorer.py for that"
        )
    if run.task.config.data.rules != "game":
        logging.warning("The run learned the %s rules, and now plays by the game's.", run.task.config.data.rules)
    player: Tree = run.task.player(run.weights)
    player.trained_layouts = run.task.trained_layouts
    return player
