"""The position after one action."""

from typing import Any

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import CELLULAR, PAPER_DESCRIPTIONS, PAPER_MODELS

PRESETS: dict[str, dict[str, Any]] = {"": CELLULAR | {"steps": 6000}} | {
    name: model | {"steps": 50_000} for name, model in PAPER_MODELS.items()
}
DESCRIPTIONS = {"": "cellular on small boards, in a few minutes"} | {
    name: f"{text}, at the paper's size: for a GPU" for name, text in PAPER_DESCRIPTIONS.items()
}


def get_config(preset: str = "") -> ConfigDict:
    families = {"data.families": ("3x3-keys", "4x4-keys", "3x3-rivers", "3x4-rivers"), "data.eval_size": 2000}
    return new_config("per_step", families, choose_preset(PRESETS, preset))
