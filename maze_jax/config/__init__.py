"""The config schema and its checks. Nothing here imports JAX, so a mistake is refused at once."""

from maze_jax.config.loading import load_config, new_config
from maze_jax.config.schema import Config

__all__ = ["Config", "load_config", "new_config"]
