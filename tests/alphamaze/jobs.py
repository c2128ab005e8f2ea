"""Small runs of AlphaMaze's tasks."""

from tests.support import as_flags

SMALL = {"data.family": "3x3-dfs", "data.eval_size": 40, "microbatches": 1, "log_every": 20}
MODEL = {"model.width": 32, "model.layers": 2, "model.heads": 2, "model.kv_heads": 1}


def words_for(task, workdir, *changes):
    flags = [flag for change in (SMALL, *changes) for flag in as_flags(change)]
    return [f"--config=configs/alphamaze_{task}.py", f"--workdir={workdir}", "--json", *flags]
