"""The sentence that the game prints after each action."""

from typing import Any

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import CELLULAR, PAPER_MODELS, PAPER_TEXT_SIZE

_CELLULAR = CELLULAR | {
    "steps": 4000,
    "batch_size": 8,
    "data.depth": 16,
    "data.policy": "goal",
    "data.eval_size": 200,
}

PRESETS: dict[str, dict[str, Any]] = {
    "": _CELLULAR,
    "rivers": _CELLULAR | {"data.families": ("3x4-rivers",)},
    "blind": _CELLULAR | {"data.context": "start", "model.notes": True},
    "mixed": _CELLULAR | {"data.context": "mixed", "model.notes": True},
} | {
    name: PAPER_MODELS[name] | PAPER_TEXT_SIZE | {"steps": 50_000}
    for name in ("byte", "spatial", "full_text")
}


def get_config(preset: str = "") -> ConfigDict:
    return new_config("text", choose_preset(PRESETS, preset))
