"""The paper at a size that a laptop trains: Table 4's models as `MODEL-MIX`, and its text traces as `MODEL-text`.

    maze-jax --config=configs/laptop.py:spatial-b --config.data.root=DATASETS

Without `data.root`, a preset generates sets of the same size. docs/laptop.md lists the departures from the paper.
`MODEL-rivers` is for a sweep over the size of the training set.
"""

from typing import Any, NamedTuple

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import CELLULAR, PAPER_DESCRIPTIONS, PAPER_MIXES, PAPER_MODELS

# On each mix, the steps give `byte` and `spatial` about the same processor time. A control takes `spatial`'s steps.
_TABLE = """
model     mix    steps rate   published
byte      a      39000 4e-3   .979
aux       a      19000 4e-3   .975
full_text a      5500  6e-3   .978
spatial   a      40000 3e-3   1.000
byte      b      52000 4e-3   .951
aux       b      29000 4e-3   .886
full_text b      10000 6e-3   .976
spatial   b      12000 6e-3   1.000
byte      c      68000 4e-3   .881
aux       c      29000 4e-3   .868
full_text c      10000 6e-3   .905
spatial   c      48000 3e-3   .973
shuffled  b      12000 6e-3   -
slots     b      12000 6e-3   -
temporal  b      12000 6e-3   -
byte      text   53000 2.5e-3 -
spatial   text   30000 4e-3   -
byte      rivers 22000 4e-3   -
spatial   rivers 4800  6e-3   -
cellular  rivers 2400  6e-3   -
"""
_VALIDATION = {"a": "3x3-keys-4step", "b": "4x4-keys-2step", "c": "3x4-rivers-2step"}
_SHARED = {
    # The figure is on the validation shard, so that shard is scored once, at the end.
    "eval_every": 1_000_000,
    "select": "last",
    "optimizer.name": "muon",
    "optimizer.schedule": "linear",
    "optimizer.warmup_steps": 100,
    "optimizer.b2": 0.99,
    "optimizer.weight_decay": 0.05,
}
_GRID_POSITIONS = {"model.positions": "grid", "model.rotary": True, "model.locality": 1.0}
_SPATIAL = {
    "batch_size": 16,
    "model.width": 64,
    "model.heads": 4,
    "model.mlp_factor": 1,
    "model.layers": 1,
    "model.spatial_layers": 2,
    "model.temporal_layers": 0,
    "model.unroll": 4,
    "model.init": "mimetic",
    "model.column_step": 0.5,
    "model.branch_scale": 0.3,
}
_TEXT_ONLY = {
    "batch_size": 8,
    "model.width": 48,
    "model.heads": 3,
    "model.mlp_factor": 2,
    "model.init": "fan_in",
    "model.column_step": 0.25,
}
_MODELS: dict[str, dict[str, Any]] = {
    "byte": _TEXT_ONLY | {"model.layers": 3},
    "aux": _TEXT_ONLY | {"model.layers": 2, "model.gate_init": 0.5, "model.head_weight": 0.0},
    "full_text": _SPATIAL | {"model.gate_init": 0.5},
    "spatial": _SPATIAL,
    "shuffled": _SPATIAL | {"model.memory": "shuffled"},
    "slots": _SPATIAL | {"model.memory": "slots", "model.slots": 9 * 17},  # As many as the canvas has places.
    "temporal": _SPATIAL | {"model.temporal_layers": 1},
}
# As in the paper, 4,000 traces of 8 steps. They are generated, since only 20 were released.
_TRACES = {
    "model.canvas": (7, 13),
    "model.context_length": 8192,  # Room to score whole traces, of 50 steps.
    "data.size": 4000,
    "data.length_groups": 1,
}
_RIVERS = {"data.families": ("4x4-rivers",), "data.horizons": (1, 2, 4), "data.eval_size": 3000}
# The models' settings were tuned on mix B. These presets do better with others.
_RETUNED: dict[str, dict[str, Any]] = {
    "byte-a": {"model.layers": 4},
    "spatial-a": {"batch_size": 4, "model.unroll": 8},
    "spatial-c": {"batch_size": 4},
    "byte-text": {
        "batch_size": 1,
        "model.layers": 2,  # Attention is costly on a text of over 700 bytes.
        "model.heads": 2,
        "model.locality": 0.5,
        "model.column_step": 0.5,
    },
    "spatial-text": {"batch_size": 2, "model.read_sharpness": 4.0},
}
_SUBJECTS = PAPER_DESCRIPTIONS | {
    "cellular": "The main job's model",
    "shuffled": "A control: spatial, with the places of its canvas shuffled",
    "slots": "A control: spatial, with slots instead of a canvas",
    "temporal": "A control: spatial, with the paper's attention to earlier frames",
}

_DATA = {"a": "mix A", "b": "mix B", "c": "mix C", "text": "text traces", "rivers": "generated 4x4-rivers"}


class Row(NamedTuple):
    model: str
    mix: str
    steps: str
    rate: str
    published: str


PRESETS = {"{}-{}".format(*line.split()): Row(*line.split()) for line in _TABLE.strip().splitlines()[1:]}
DESCRIPTIONS = {name: f"{_SUBJECTS[row.model]}, on {_DATA[row.mix]}" for name, row in PRESETS.items()}
FORMER_PRESETS = {
    "byte-a": [{"steps": 36_000, "model.layers": 3}],
    "spatial-a": [{"steps": 6000, "batch_size": 16, "model.unroll": 4, "optimizer.learning_rate": 6e-3}],
    "byte-c": [{"steps": 52_000}],
    "spatial-c": [{"steps": 12_000, "batch_size": 16, "optimizer.learning_rate": 6e-3}],
}


def get_config(preset: str = "") -> ConfigDict:
    row = choose_preset(PRESETS, preset)
    schedule = {"steps": int(row.steps), "optimizer.learning_rate": float(row.rate)}
    settings = _model(row.model) | _SHARED | schedule | _RETUNED.get(preset, {})
    if row.mix == "rivers":
        return new_config("seq", settings, _RIVERS)
    if row.mix == "text":
        return new_config("text", settings, _TRACES)
    return new_config("seq", settings, _mix(row), {"paper_run": f"laptop-{preset}"})


def _model(name: str) -> dict[str, Any]:
    if name == "cellular":
        return CELLULAR | {"batch_size": 32, "model.width": 32}
    return PAPER_MODELS.get(name, PAPER_MODELS["spatial"]) | _GRID_POSITIONS | _MODELS[name]


def _mix(row: Row) -> dict[str, Any]:
    valid, train = _VALIDATION[row.mix], PAPER_MIXES[row.mix.upper()]
    return {
        "model.canvas": (7, 13) if row.mix == "a" else (9, 17),
        "data.families": train,
        "data.train_shards": [f"seq/{family}-rnd-train{number}.jsonl" for family in train for number in (1, 2)],
        "data.size": 4000 * len(train),
        "data.eval_families": (valid,),
        "data.valid_shards": (f"seq/{valid}-rnd-valid.jsonl",),
    }
