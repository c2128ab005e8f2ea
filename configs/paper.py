"""The paper's 30 runs with their published settings and figures, and our `cellular` on Table 4's tasks.

    maze-jax --config=configs/paper.py:t2-mix-a --config.data.root=DATASETS

Without `data.root`, a preset generates sets of the same size.
"""

from typing import Any, NamedTuple

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import CELLULAR, PAPER_MIXES, PAPER_MODELS, PAPER_TEXT_SIZE

# `train` is a mix, or how many shards of the `valid` family. A trace's figures are span/whole-trace accuracy.
_TABLE = """
name               table model     valid            train        width layers dropout rate epochs seed published
t1-3x3-keys        1     byte      3x3-keys         1            128   4      0       3e-4 100    111  1.0000
t1-4x4-keys        1     byte      4x4-keys         1            256   4      .04     1e-4 250    1111 .9887
t1-4x5-keys-x1     1     byte      4x5-keys         1            512   4      .04     1e-4 150    1111 .8253
t1-4x5-keys-x2     1     byte      4x5-keys         2            512   4      .04     1e-4 150    1111 .9981
t1-4x5-keys-x3     1     byte      4x5-keys         3            512   4      .04     1e-4 150    1111 1.0000
t1-3x3-rivers      1     byte      3x3-rivers       1            256   4      0       1e-4 100    111  .9833
t1-3x4-rivers-x1   1     byte      3x4-rivers       1            256   4      0       2e-4 250    111  .8321
t1-3x4-rivers-x2   1     byte      3x4-rivers       2            256   4      0       2e-4 250    111  .9354
t1-3x4-rivers-mix  1     byte      3x4-rivers       all          256   4      0       2e-4 250    111  .9557
t2-3x3-keys-h2-x1  2     byte      3x3-keys-2step   1            128   4      0       2e-4 150    111  .964
t2-3x3-keys-h2-x2  2     byte      3x3-keys-2step   2            128   4      0       2e-4 150    111  .998
t2-3x3-keys-h4-x1  2     byte      3x3-keys-4step   1            128   4      0       2e-4 300    111  .845
t2-3x3-keys-h4-x2  2     byte      3x3-keys-4step   2            128   4      0       2e-4 300    111  .901
t2-mix-a           2     byte      3x3-keys-4step   A            128   4      0       2e-4 300    111  .979
t2-4x4-keys-h2-x1  2     byte      4x4-keys-2step   1            128   5      .05     2e-4 240    111  .726
t2-4x4-keys-h2-x2  2     byte      4x4-keys-2step   2            128   5      .05     2e-4 240    111  .894
t2-mix-b           2     byte      4x4-keys-2step   B            128   5      .05     2e-4 240    111  .951
t2-mix-c           2     byte      3x4-rivers-2step C            128   5      .05     2e-4 240    111  .881
t3-aux-a           3     aux       3x3-keys-4step   A            128   4      0       2e-4 300    111  .975
t3-aux-b           3     aux       4x4-keys-2step   B            128   4      0       2e-4 400    111  .886
t3-aux-c           3     aux       3x4-rivers-2step C            128   4      0       2e-4 400    111  .868
t4-full-text-a     4     full_text 3x3-keys-4step   A            128   4      0       2e-4 300    111  .978
t4-full-text-b     4     full_text 4x4-keys-2step   B            128   4      0       2e-4 300    111  .976
t4-full-text-c     4     full_text 3x4-rivers-2step C            128   5      0       2e-4 300    111  .905
t4-spatial-a       4     spatial   3x3-keys-4step   A            128   4      0       2e-4 300    111  1.000
t4-spatial-b       4     spatial   4x4-keys-2step   B            128   4      0       2e-4 300    111  1.000
t4-spatial-c       4     spatial   3x4-rivers-2step C            128   5      0       2e-4 300    111  .973
t4-cellular-a      4     cellular  3x3-keys-4step   A            48    2      0       5e-3 20     111  -
t4-cellular-b      4     cellular  4x4-keys-2step   B            48    2      0       5e-3 20     111  -
t4-cellular-c      4     cellular  3x4-rivers-2step C            48    2      0       5e-3 20     111  -
text-byte-d4       text  byte      3x3-keys         1            256   5      0       2e-4 250    111  .9105/.701
text-byte-d8       text  byte      3x3-keys         2            256   5      0       2e-4 250    111  .9809/.869
text-spatial-d8    text  spatial   3x3-keys         2            256   5      0       2e-4 250    111  .9996/.997
"""
_EXCEPTIONS: dict[str, dict[str, Any]] = {
    "t3-aux-b": {"model.head_weight": 0.0},
    "text-byte-d4": {"data.depth": 4},
    # The reference batches 32 single steps. Four traces of eight steps give as many answers and as many updates.
    "text-spatial-d8": {"batch_size": 4},
}
_MIXES = PAPER_MIXES | {"all": ("3x4-rivers", "3x3-keys", "4x4-keys", "3x3-rivers")}
# The records in each training shard, and in the validation shard.
_PER_STEP_SIZES = {
    "3x3-keys": ((2211,), 567),
    "4x4-keys": ((2364,), 617),
    "4x5-keys": ((2215, 2274, 2269), 521),
    "3x3-rivers": ((1875,), 480),
    "3x4-rivers": ((2051, 2007), 542),
}
_OTHER_SIZES = ((2000, 2000), 1000)
_MODELS = PAPER_MODELS | {"cellular": CELLULAR | {"model.readout": "bytes", "model.head_weight": 1.0, "batch_size": 64}}


class Row(NamedTuple):
    name: str
    table: str
    model: str
    valid: str
    train: str
    width: str
    layers: str
    dropout: str
    rate: str
    epochs: str
    seed: str
    published: str


PRESETS = {line.split()[0]: Row(*line.split()) for line in _TABLE.strip().splitlines()[1:]}
DESCRIPTIONS = {
    name: f"{row.model}, scored on {row.valid}" + f"; the paper has {row.published}" * (row.published != "-")
    for name, row in PRESETS.items()
}


def get_config(preset: str = "") -> ConfigDict:
    row = choose_preset(PRESETS, preset)
    task = {"1": "per_step", "text": "text"}.get(row.table, "seq")
    settings: dict[str, Any] = {"batch_size": 32} | _MODELS[row.model]
    settings |= (PAPER_TEXT_SIZE if task == "text" else {}) | _data(row, task)
    settings |= {
        "paper_run": row.name,
        "seed": int(row.seed),
        "select": "last",  # The figure is on the validation shard, so that shard may not choose the checkpoint.
        "model.width": int(row.width),
        "model.layers": int(row.layers),
        "model.dropout": float(row.dropout),
        "optimizer.learning_rate": float(row.rate),
    }
    settings |= _EXCEPTIONS.get(row.name, {})
    epoch = -(-settings["data.size"] // settings["batch_size"])
    schedule = {"steps": int(row.epochs) * epoch, "eval_every": 5 * epoch, "checkpoint_every": 5 * epoch}
    return new_config(task, settings, schedule, {"log_every": epoch})


def _data(row: Row, task: str) -> dict[str, Any]:
    folder = "txt" if task == "text" else task
    sizes = _PER_STEP_SIZES if task == "per_step" else {}
    shards = []
    for family in _MIXES.get(row.train, (row.valid,)):
        counts = sizes.get(family, _OTHER_SIZES)[0]
        for number, count in enumerate(counts if row.train in _MIXES else counts[: int(row.train)], 1):
            shards.append((family, f"{folder}/{family}-rnd-train{number if len(counts) > 1 else ''}.jsonl", count))
    families, files, counts = zip(*shards, strict=True)
    return {
        "data.families": families,
        "data.train_shards": files,
        "data.size": sum(counts),
        "data.eval_families": (row.valid,),
        "data.valid_shards": (f"{folder}/{row.valid}-rnd-valid.jsonl",),
        "data.eval_size": sizes.get(row.valid, _OTHER_SIZES)[1],
    }
