"""The position after a walk. The default is the main job."""

from typing import Any

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import CELLULAR, PAPER_DESCRIPTIONS, PAPER_MODELS

_SMALL_BOARDS = {
    "data.families": ("3x3-keys", "4x4-keys", "3x4-rivers", "4x4-rivers"),
    "data.eval_size": 4000,
}

PRESETS: dict[str, dict[str, Any]] = {
    # The last errors are rare moves, such as an exit tried from a river, so more examples help more than a wider model.
    "": CELLULAR
    | _SMALL_BOARDS
    | {
        "steps": 4000,
        "batch_size": 64,
        "eval_every": 2000,
        "checkpoint_every": 2000,
        "model.width": 32,
        "optimizer.learning_rate": 6e-3,
        "optimizer.schedule": "linear",
        "optimizer.b2": 0.99,
    },
    "extrapolate": CELLULAR
    | {
        "steps": 12_000,
        "batch_size": 128,
        "eval_every": 2000,
        "checkpoint_every": 2000,
        "data.families": ("5x5-varied",),
        "data.eval_size": 8000,
    },
    "pits": CELLULAR
    | {
        "steps": 3000,
        "model.jump_width": 16,
        "data.families": ("5x5-pits",),
        "data.eval_families": ("5x5-pits-8step",),
        "data.eval_size": 2000,
    },
    # No stage of the game has a 7x6 board, so the model trains on none of the game's layouts.
    "classic": CELLULAR
    | {
        "steps": 3000,
        "batch_size": 32,
        "checkpoint_every": 500,
        "select": "last",
        "optimizer.learning_rate": 8e-3,
        "optimizer.schedule": "linear",
        "model.jump_width": 16,
        "model.given_start": True,
        "model.table_weight": 1.0,
        "data.families": ("7x6-crowded-1step", "7x6-crowded-1step", "7x6-varied-1step"),
        "data.eval_families": ("8x8-crowded-16step",),
        "data.eval_size": 500,
    },
} | {name: model | _SMALL_BOARDS | {"steps": 100_000} for name, model in PAPER_MODELS.items()}
FORMER_PRESETS = {
    "": [
        {
            "steps": 10_000,
            "batch_size": 32,
            "model.width": 48,
            "optimizer.learning_rate": 5e-3,
            "optimizer.schedule": "cosine",
            "optimizer.b2": 0.999,
        }
    ]
}
DESCRIPTIONS = {
    "": "The main job: cellular on small boards, in about a minute",
    "extrapolate": "cellular on 5x5 boards, trained long enough to hold on any size",
    "pits": "cellular with jumps, on boards with pits",
    "classic": "cellular for the classic game, with long rivers, pits and the exit key: builtin:cellular",
} | {name: f"{text}, at the paper's size: for a GPU" for name, text in PAPER_DESCRIPTIONS.items()}


def get_config(preset: str = "") -> ConfigDict:
    return new_config("seq", choose_preset(PRESETS, preset))
