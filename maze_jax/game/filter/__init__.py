"""A player that has the game's rules written in, and keeps many hypotheses of its cell and its map."""

from maze_jax.game.filter.player import FilterPlayer

__all__ = ["FilterPlayer"]
