"""The paper's models, their controls and `cellular`, at one budget of parameters and updates that fits a CPU.

maze-jax sweep --config=configs/compare.py --presets=byte,aux,spatial,cellular --seeds=0,1,2
"""

from typing import Any

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import MUON, PAPER_DESCRIPTIONS, PAPER_MODELS

_SHARED = MUON | {
    "steps": 1200,
    "batch_size": 16,
    "eval_every": 400,
    "checkpoint_every": 400,
    "log_every": 50,
    "model.match_params": 50_000,
    "model.layers": 2,
    "model.heads": 2,
    "model.mlp_factor": 2,
    "model.context_length": 192,
    "data.families": ("3x3-rivers",),
    "data.horizons": (1, 2),
    "data.length_groups": 1,
}
_SPATIAL = PAPER_MODELS["spatial"] | {
    "model.canvas": (7, 13),
    "model.context_length": 64,
    "model.layers": 1,
    "model.spatial_layers": 1,
    "model.temporal_layers": 1,
}

PRESETS: dict[str, dict[str, Any]] = {
    "byte": PAPER_MODELS["byte"],
    "aux": PAPER_MODELS["aux"],
    "spatial": _SPATIAL,
    "shuffled": _SPATIAL | {"model.memory": "shuffled"},
    "slots": _SPATIAL | {"model.memory": "slots"},
    "no_temporal": _SPATIAL | {"model.temporal_layers": 0},
    "cellular": {"model.name": "cellular", "model.readout": "bytes", "model.head_weight": 1.0},
}
DESCRIPTIONS = PAPER_DESCRIPTIONS | {
    "shuffled": "A control: spatial, with the places of its canvas shuffled",
    "slots": "A control: spatial, with slots instead of a canvas",
    "no_temporal": "A control: spatial, without attention to earlier frames",
    "cellular": "Our model, writing bytes as the others do",
}


def get_config(preset: str = "") -> ConfigDict:
    return new_config("seq", _SHARED, choose_preset(PRESETS, preset))
