"""Players that learn the hidden game: the explorer, and PPO as its baseline. docs/explorer.md describes them."""

from typing import Any

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config

# A score takes whole games, so it is taken once, at the end.
_SHARED = {"eval_every": 1_000_000, "select": "last", "optimizer.schedule": "linear", "optimizer.warmup_steps": 30}
_EXPLORER = _SHARED | {
    "steps": 5000,
    "batch_size": 16,
    "optimizer.name": "muon",
    "optimizer.learning_rate": 1e-2,
    "optimizer.weight_decay": 0.03,
    "optimizer.b2": 0.98,
}
PRESETS: dict[str, dict[str, Any]] = {
    "": _EXPLORER,
    "quick": _EXPLORER | {"steps": 1500, "data.pool_size": 8192},
    "ppo": _SHARED
    | {
        "steps": 5500,
        "batch_size": 32,
        "model.width": 128,
        "data.walk_steps": 128,
        "optimizer.name": "muon",
        "optimizer.learning_rate": 1e-2,
        "optimizer.weight_decay": 0.0,
        "optimizer.clip_norm": 0.5,
    },
}
DESCRIPTIONS = {
    "": "The explorer, on all the game's scored stages",
    "quick": "The same network, trained for a few minutes",
    "ppo": "The model-free baseline: a recurrent policy, for the same processor time",
}


def get_config(preset: str = "") -> ConfigDict:
    return new_config("ppo" if preset == "ppo" else "explorer", choose_preset(PRESETS, preset))
