"""What a world model of one's own needs. docs/own-model.md shows how to write one."""

from maze_jax.models.base import Edit, Frames, MoveTable, PointerModel, Score, SentenceModel, WorldModel, unchanged
from maze_jax.models.loading import model_class
from maze_jax.models.tokens import Example

__all__ = [
    "Edit",
    "Example",
    "Frames",
    "MoveTable",
    "PointerModel",
    "Score",
    "SentenceModel",
    "WorldModel",
    "model_class",
    "unchanged",
]
