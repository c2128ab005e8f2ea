"""The `export` verb."""

import argparse

from etils import epath

from maze_jax.commands.output import check_outside_runs, show
from maze_jax.commands.runs import alphamaze_task, open_run
from maze_jax.formats.alphamaze.pretrained import write_folder
from maze_jax.models.language.weights import to_transformers


def run(arguments: argparse.Namespace) -> int:
    stored = open_run(arguments)
    task, out = alphamaze_task(stored, arguments), epath.Path(arguments.out).expanduser()
    check_outside_runs(out)
    arrays = to_transformers(task.policy.plain(stored.weights))
    write_folder(out, task.assets(), arrays, overwrite=arguments.overwrite)
    count = sum(array.size for array in arrays.values())
    result = {"out": str(out), "parameters": count, "step": stored.step}
    show(arguments, result, f"Exported {count:,} parameters, from step {stored.step:,}, to {out}")
    return 0
