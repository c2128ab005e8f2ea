"""Predicting the final map of a walk through Sokoban. docs/frame-model.md has the results.

The same settings suit another world, in --config.data.families, and another simulator's records, in
--config.data.train_files and --config.data.valid_files.
"""

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import FINAL_MAP, FINAL_MAP_DESCRIPTIONS, FINAL_MAP_MODELS

PRESETS = FINAL_MAP_MODELS
DESCRIPTIONS = FINAL_MAP_DESCRIPTIONS

# Small boards are cheap, and crowded ones show every rule often.
_SOKOBAN = {"data.families": ("sokoban-7x7-boxes=5-walls=0.7",), "model.embedding_width": 4}


def get_config(preset: str = "") -> ConfigDict:
    return new_config("final_map", FINAL_MAP, _SOKOBAN, choose_preset(PRESETS, preset))
