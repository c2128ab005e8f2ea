"""Our own world model. docs/cellular.md describes it."""

from maze_jax.models.cellular.model import Cellular

__all__ = ["Cellular"]
