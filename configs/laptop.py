"""Table 4 of the paper at a size that a laptop trains: four models on three mixes, as `MODEL-MIX`.

    maze-jax --config=configs/laptop.py:spatial-b --config.data.root=DATASETS

Without `data.root`, a preset generates sets of the same size. docs/laptop.md lists the departures from the paper.
"""

from typing import Any

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import PAPER_MODELS

_MIXES = {
    "a": ("3x3-keys-4step", ("3x3-keys-2step", "3x3-keys-4step", "3x3-keys-8step")),
    "b": ("4x4-keys-2step", ("4x4-keys-1step", "4x4-keys-2step", "4x4-keys-4step", "3x3-keys-1step", "3x3-keys-2step")),
    "c": (
        "3x4-rivers-2step",
        ("3x4-rivers-1step", "3x4-rivers-2step", "3x4-rivers-4step", "4x4-keys-1step", "4x4-keys-2step"),
    ),
}
_SHARED = {
    "batch_size": 16,
    "steps": 3000,
    "select": "last",
    "optimizer.name": "muon",
    "optimizer.learning_rate": 7e-3,
    "optimizer.schedule": "linear",
    "optimizer.warmup_steps": 100,
    "optimizer.weight_decay": 0.05,
    "model.width": 32,
    "model.heads": 2,
    "model.mlp_factor": 2,
    "model.init": "mimetic",
    "model.positions": "grid",
    "model.rotary": True,
}
_SPATIAL = {"model.layers": 1, "model.spatial_layers": 2, "model.temporal_layers": 0}
_MODELS = {
    "byte": {"model.layers": 4},
    "aux": {"model.layers": 3, "model.gate_init": 0.5},
    "spatial": _SPATIAL,
    "full_text": _SPATIAL | {"model.gate_init": 0.5},
}
PRESETS = {f"{model}-{mix}": (model, mix) for model in _MODELS for mix in _MIXES}


def get_config(preset: str = "") -> ConfigDict:
    model, mix = choose_preset(PRESETS, preset)
    valid, train = _MIXES[mix]
    data: dict[str, Any] = {
        "data.families": train,
        "data.train_shards": [f"seq/{family}-rnd-train{number}.jsonl" for family in train for number in (1, 2)],
        "data.size": 4000 * len(train),
        "data.eval_families": (valid,),
        "data.valid_shards": (f"seq/{valid}-rnd-valid.jsonl",),
    }
    return new_config("seq", PAPER_MODELS[model], _SHARED, _MODELS[model], data)
