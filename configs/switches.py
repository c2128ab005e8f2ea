"""Predicting the final map where switches open doors elsewhere on the board. docs/frame-model.md has the results."""

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import FINAL_MAP, FINAL_MAP_DESCRIPTIONS, FINAL_MAP_MODELS

PRESETS = FINAL_MAP_MODELS
DESCRIPTIONS = FINAL_MAP_DESCRIPTIONS

_SWITCHES = {"data.families": ("switches-7x7-switches=2-doors=3",)}


def get_config(preset: str = "") -> ConfigDict:
    return new_config("final_map", FINAL_MAP, _SWITCHES, choose_preset(PRESETS, preset))
