"""A frozen language model that answers questions from a spatial memory. docs/lm-memory.md describes it.

maze-jax --config=configs/seq.py    # the memory, in runs/seq
maze-jax --config=configs/lm_memory.py
"""

from typing import Any

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import PAPER_MIXES
from maze_jax.config.registry import GATED_MEMORY

_LAPTOP = {
    "steps": 500,
    "batch_size": 16,
    "log_every": 20,
    "eval_every": 1_000_000,
    "checkpoint_every": 100,
    "select": "last",
    "optimizer.name": "muon",
    "optimizer.learning_rate": 1e-2,
    "optimizer.schedule": "linear",
    "optimizer.warmup_steps": 10,
    "optimizer.b2": 0.95,
    "model.pretrained": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "data.families": ("4x4-keys", "4x4-rivers", "5x5-keys", "5x5-rivers"),
    "data.eval_families": ("4x4-rivers-4step",),
    "data.eval_size": 200,
    "data.length_groups": 1,  # Each would compile the language model again.
}
_MEMORY = _LAPTOP | {"model.from_run": "runs/seq", "batch_size": 128, "data.walks_per_question": 8}
PRESETS: dict[str, dict[str, Any]] = {
    "": _MEMORY
    | {
        "steps": 1500,
        "data.walks_per_question": 16,
        "model.probe_weight": 4.0,
        "model.reads_moves": False,  # A list of moves longer than any in training would mislead the language model.
        "data.questions": ("where", "beside", "blocked", "open", "other"),
        "data.varied_wordings": True,
    },
    "constant": _LAPTOP | {"model.control": "constant", "steps": 200},
    "no_update": _MEMORY | {"model.control": "no_update", "steps": 200},
    "map_in_prompt": _LAPTOP
    | {
        "steps": 320,
        "batch_size": 4,
        "model.control": "map_in_prompt",
        "model.lora_rank": 8,
        "optimizer.name": "adamw",
        "optimizer.learning_rate": 1e-3,
    },
    "reference": {
        "steps": 20_000,
        "model.pretrained": "meta-llama/Llama-3.2-3B-Instruct",
        "model.remat": True,
        "model.soft_tokens": 16,
        "model.width": 256,
        "model.reads_question": False,
        "model.probe_weight": 0.0,
        "memory.name": GATED_MEMORY,
        "memory.width": 256,
        "data.families": PAPER_MIXES["B"],
        "data.questions": ("where",),
        "data.tagged": True,
        "data.length_groups": 1,
    },
}
FORMER_PRESETS = {
    "": [
        {
            "steps": 500,
            "data.walks_per_question": 8,
            "model.probe_weight": 1.0,
            "data.questions": ("where", "beside", "blocked"),
        }
    ]
}
DESCRIPTIONS = {
    "": "SmolLM2-135M with the main job's run as its memory",
    "constant": "A control: learned soft tokens in the memory's place",
    "no_update": "A control: a memory that the actions do not update",
    "map_in_prompt": "A control: no memory, the map as text, and LoRA for the same time",
    "reference": "The reference's design: Llama 3.2 3B, and a gated memory from scratch. For a GPU",
}


def get_config(preset: str = "") -> ConfigDict:
    return new_config("lm_memory", choose_preset(PRESETS, preset))
