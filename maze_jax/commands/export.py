"""The `export` verb."""

import argparse

from etils import epath

from maze_jax.commands.output import show
from maze_jax.commands.process import start_jax
from maze_jax.commands.runs import alphamaze_task
from maze_jax.formats.alphamaze.pretrained import write_folder
from maze_jax.models.language.weights import to_transformers
from maze_jax.tasks import load_run


def run(arguments: argparse.Namespace) -> int:
    start_jax(arguments)
    stored = load_run(arguments.workdir, arguments.checkpoint)
    task, out = alphamaze_task(stored, arguments), epath.Path(arguments.out).expanduser()
    arrays = to_transformers(task.policy.plain(stored.weights))
    write_folder(out, task.assets(), arrays, overwrite=arguments.overwrite)
    count = sum(array.size for array in arrays.values())
    result = {"out": str(out), "parameters": count, "step": stored.step}
    show(arguments, result, f"Exported {count:,} parameters, from step {stored.step:,}, to {out}")
    return 0
