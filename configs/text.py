"""The sentence that the game prints after each action."""

from typing import Any

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import CELLULAR, PAPER_DESCRIPTIONS, PAPER_MODELS, PAPER_TEXT_SIZE

_CELLULAR = CELLULAR | {
    "steps": 3000,
    "batch_size": 8,
    "optimizer.weight_decay": 0.01,
    "data.depth": 16,
    "data.policy": "goal",
    "data.eval_size": 500,
}
# No sentence names a cell. Short sight and short reach leave the belief nothing to do but follow the player.
_KEYS = {"model.layers": 1, "model.reach": 1}
_FOR_A_GPU = _CELLULAR | {"steps": 8000, "batch_size": 64, "eval_every": 2000, "checkpoint_every": 2000}

# Left to learn where the belief starts, some seeds settle on a blur beside the player, which long traces expose.
PRESETS: dict[str, dict[str, Any]] = {
    "": _CELLULAR | _KEYS | {"model.given_start": True},
    "rivers": _FOR_A_GPU | {"data.families": ("3x4-rivers", "4x4-varied"), "data.eval_families": ("3x4-rivers",)},
    "blind": _FOR_A_GPU | _KEYS | {"data.context": "start", "model.notes": True},
    "mixed": _FOR_A_GPU | _KEYS | {"data.context": "mixed", "model.notes": True},
} | {name: PAPER_MODELS[name] | PAPER_TEXT_SIZE | {"steps": 50_000} for name in ("byte", "spatial", "full_text")}
DESCRIPTIONS = {
    "": "cellular on 3x3 boards with the map, on a CPU",
    "rivers": "cellular on boards with rivers: for a GPU",
    "blind": "cellular without the map, keeping notes of what it has tried: for a GPU",
    "mixed": "As blind, with the map in half of the traces: for a GPU",
} | {name: f"{text}, at the paper's size: for a GPU" for name, text in PAPER_DESCRIPTIONS.items() if name in PRESETS}


def get_config(preset: str = "") -> ConfigDict:
    return new_config("text", choose_preset(PRESETS, preset))
