"""The config schema and its checks. Nothing here starts JAX, so a mistake is refused at once."""

from maze_jax.config.loading import choose_preset, load_config, new_config
from maze_jax.config.schema import Config

__all__ = ["Config", "choose_preset", "load_config", "new_config"]
