"""A user's config, written against release ea99984. It must never need a change."""

from maze_jax.config import choose_preset, new_config

_SHORT = {"steps": 4, "batch_size": 2, "log_every": 1, "precision": "float32", "optimizer.learning_rate": 0.01}
_TINY = {"model.width": 8, "data.eval_size": 4, "data.horizons": (2,), "data.length_groups": 1}
_OWN_MODEL = {"model.name": "my_model:Glance"}
_POOL = {"data.families": ("files:pool",)}
_FOREIGN = {f"data.{split}_files": (f"foreign/{split}.jsonl",) for split in ("train", "valid", "test")}
_BRIDGE = {"model.pretrained": "language_model", "model.from_run": "runs/pool", "model.heads": 2}
PRESETS = {
    "pool": ("seq", _POOL | {"model.name": "cellular", "model.reach": 1}),
    "generator": ("seq", _OWN_MODEL | {"data.families": ("my_worlds:open_rows",)}),
    "foreign": ("seq", _OWN_MODEL | _FOREIGN | {"data.foreign": True}),
    "sharded": ("seq", _OWN_MODEL | _POOL | {"shard_weights": True, "model.width": 32}),
    "lm_memory": ("lm_memory", _POOL | _BRIDGE | {"data.questions": ("where",)}),
}


def get_config(preset):
    task, changes = choose_preset(PRESETS, preset)
    return new_config(task, _SHORT, _TINY, changes)
