"""The `import` verb."""

import argparse
from pathlib import Path
from typing import Any

from maze_jax.commands.output import show
from maze_jax.config.loading import freeze
from maze_jax.errors import InputError, about
from maze_jax.formats.reference_checkpoint import ReferenceCheckpoint, read_reference
from maze_jax.models import reference
from maze_jax.tasks.predictor import Predictor
from maze_jax.training import lease
from maze_jax.training.checkpoints import Checkpoint, Checkpoints
from maze_jax.training.run_folder import RunFolder


def run(arguments: argparse.Namespace) -> int:
    name = Path(arguments.checkpoint).name
    with about(arguments.checkpoint):
        checkpoint = read_reference(arguments.checkpoint)
        config = _config(checkpoint, arguments.task, name)
        parameters = reference.convert(checkpoint.arrays, config, Predictor(config).blueprint.shapes)
    folder = RunFolder(arguments.workdir)
    with lease.exclusive(folder.path):
        if folder.exists():
            raise InputError(f"{folder.path} holds a run already. Choose another --workdir")
        folder.check_usable(config)
        folder.begin(config, {"data": "imported", "imported_from": name})
        Checkpoints(folder.path).save(Checkpoint(0, {"last": parameters}, {}))
    count = sum(array.size for array in parameters.values())
    result = {
        "model": config.model.name,
        "task": config.task,
        "parameters": count,
        "workdir": str(folder.path),
    }
    show(
        arguments,
        result,
        f"Imported {config.model.name} ({count:,} parameters, {config.task}) to {folder.path}",
    )
    return 0


def _config(checkpoint: ReferenceCheckpoint, task: str | None, name: str) -> Any:
    rollout = checkpoint.rollout if isinstance(checkpoint.rollout, dict) else {}
    model = reference.model_settings(checkpoint.settings)
    data = {"depth": rollout.get("depth", 8), "context": str(rollout.get("initial_context", "map")).lower()}
    task = task or ("text" if checkpoint.is_text or rollout else "seq")
    data["reveal_map"] = model["name"] == "spatial"
    return freeze({"task": task, "name": name, "select": "last", "model": model, "data": data})
