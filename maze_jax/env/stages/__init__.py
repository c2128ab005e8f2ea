"""The game's own generator, and the settings of its stages. docs/stages.md describes both."""

from maze_jax.env.stages.generate import bundle_settings, generate_stage, stage_mazes
from maze_jax.env.stages.names import stages_named
from maze_jax.env.stages.settings import STAGES, StageSettings, settings_at, stack_settings
from maze_jax.env.stages.table import SCORED_STAGES

__all__ = [
    "SCORED_STAGES",
    "STAGES",
    "StageSettings",
    "bundle_settings",
    "generate_stage",
    "settings_at",
    "stack_settings",
    "stage_mazes",
    "stages_named",
]
