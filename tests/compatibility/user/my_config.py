"""A user's config, written against release 2b5b189. It must never need a change."""

from maze_jax.config import choose_preset, new_config

_SHORT = {"steps": 4, "batch_size": 2, "log_every": 1, "precision": "float32", "optimizer.learning_rate": 0.01}
_TINY = {"model.width": 8, "model.layers": 1, "model.heads": 2, "model.mlp_factor": 1, "data.eval_size": 4}
_WORLD = {"data.families": ("2x3-keys",), "data.horizons": (2,), "data.depth": 2, "data.size": 8}
_FILES = {f"data.{split}_files": ("shards",) for split in ("train", "valid", "test")}
_FRAMES = {"model.canvas": (5, 13), "model.spatial_layers": 1, "model.temporal_layers": 1}
_PUZZLES = {"data.family": "3x3-dfs", "data.size": 8}
PRESETS = {
    "per_step": ("per_step", _WORLD | {"model.name": "aux", "model.head_weight": 0.1}),
    "seq": ("seq", _WORLD | _FILES | _FRAMES | {"model.name": "spatial", "model.readout": "full_text"}),
    "text": ("text", _WORLD | {"model.name": "cellular", "model.reach": 1}),
    "own": ("seq", _FILES | {"model.name": "my_model:Glance", "optimizer.name": "muon"}),
    "sft": ("alphamaze_sft", _PUZZLES),
    "grpo": ("alphamaze_grpo", _PUZZLES | {"model.from_run": "runs/sft", "grpo.group_size": 2}),
}


def get_config(preset):
    task, changes = choose_preset(PRESETS, preset)
    return new_config(task, _SHORT, _TINY, changes)
