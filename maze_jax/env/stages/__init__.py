"""The game's own generator, and the settings of its stages. docs/stages.md describes both."""

from maze_jax.env.stages.config import StageConfig, config_of_bundle
from maze_jax.env.stages.generate import generate_stage, stage_mazes
from maze_jax.env.stages.settings import STAGES, StageSettings, settings_at, settings_of, stack_settings
from maze_jax.env.stages.table import SCORED_STAGES, STAGE_CONFIGS

__all__ = [
    "SCORED_STAGES",
    "STAGES",
    "STAGE_CONFIGS",
    "StageConfig",
    "StageSettings",
    "config_of_bundle",
    "generate_stage",
    "settings_at",
    "settings_of",
    "stack_settings",
    "stage_mazes",
]
