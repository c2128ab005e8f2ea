"""Tasks for Inspect, which finds them through the `inspect_ai` entry point. docs/language-models.md describes them."""

from maze_jax.inspect_tasks.game import hidden_game
from maze_jax.inspect_tasks.prediction import per_step, seq, text
from maze_jax.inspect_tasks.puzzles import mazebench

__all__ = ["hidden_game", "mazebench", "per_step", "seq", "text"]
