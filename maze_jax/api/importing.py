"""Turning a checkpoint of the reference implementation into a run."""

import os
from typing import Literal, cast

from maze_jax.config.fields import convert
from maze_jax.config.loading import freeze
from maze_jax.config.reference import model_settings
from maze_jax.config.world import WorldConfig
from maze_jax.env.arguments import in_32_bits
from maze_jax.errors import InputError, about
from maze_jax.io.storage import as_path
from maze_jax.models.loading import model_spec
from maze_jax.models.paper.reference import ReferenceCheckpoint, convert_weights, read_reference
from maze_jax.reporting.reports import Report, Section
from maze_jax.runs.checkpoints import Checkpoint, Checkpoints
from maze_jax.runs.folder import RunFolder


class Imported(Report, frozen=True):
    """The run that an import made."""

    model: str
    task: str
    parameters: int
    workdir: str

    def blocks(self) -> list[Section]:
        return [f"Imported {self.model} ({self.parameters:,} parameters, {self.task}) to {self.workdir}"]


@in_32_bits
def import_run(
    checkpoint: str | os.PathLike[str], workdir: str | os.PathLike[str], task: str | None = None
) -> Imported:
    """Turns a checkpoint of the reference implementation into a run, which `load_run` then opens.

    Args:
        checkpoint: a `.pt` or safetensors file.
        workdir: the new run's folder.
        task: `seq`, `per_step` or `text`. The default is what the file says, or else `seq`.
    """
    file = as_path("the checkpoint", checkpoint)
    folder = RunFolder(as_path("the run's folder", workdir))
    with about(checkpoint):
        saved = read_reference(str(file))
        config = _config(saved, convert("task", Literal["seq", "per_step", "text"] | None, task), file.name)
        parameters = convert_weights(saved.arrays, config, model_spec(config).shapes)
    with folder.held() as state:
        if state.description:
            raise InputError(f"{folder.path} holds a run already. Choose another --workdir")
        folder.begin(config, {"data": "imported", "imported_from": file.name}, earlier=state)
        Checkpoints(folder.path).save(Checkpoint(0, {"last": parameters}, {}))
    return Imported(config.model.name, config.task, sum(array.size for array in parameters.values()), str(folder.path))


def _config(checkpoint: ReferenceCheckpoint, task: str | None, name: str) -> WorldConfig:
    rollout = checkpoint.rollout if isinstance(checkpoint.rollout, dict) else {}
    model = model_settings(checkpoint.settings)
    data = {"depth": rollout.get("depth", 8), "context": str(rollout.get("initial_context", "map")).lower()}
    task = task or ("text" if checkpoint.is_text or rollout else "seq")
    data["reveal_map"] = model["name"] == "spatial"
    return cast(WorldConfig, freeze({"task": task, "name": name, "select": "last", "model": model, "data": data}))
