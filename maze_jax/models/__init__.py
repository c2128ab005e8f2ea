"""What a world model of one's own needs. docs/own-model.md shows how to write one."""

from maze_jax.config.registry import MODELS
from maze_jax.models.base import Edit, Frames, Score, WorldModel, unchanged
from maze_jax.models.loading import model_class
from maze_jax.models.pointer import PointerModel
from maze_jax.models.sentence import SentenceModel
from maze_jax.models.tokens import Example

__all__ = [
    "MODELS",
    "Edit",
    "Example",
    "Frames",
    "PointerModel",
    "Score",
    "SentenceModel",
    "WorldModel",
    "model_class",
    "unchanged",
]
