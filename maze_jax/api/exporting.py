"""Writing a run's model as one file, which stands alone on any machine."""

import dataclasses
import os

from maze_jax.aliases import Json
from maze_jax.api.outputs import new_file
from maze_jax.errors import InputError
from maze_jax.io.guard import check_input
from maze_jax.reporting.reports import Written
from maze_jax.runs.builtin import SUFFIX, is_builtin
from maze_jax.runs.checkpoints import Arrays, Checkpoints
from maze_jax.runs.model_file import Contents, Description, ExportedState, ModelFile, write_model
from maze_jax.runs.paths import without_paths
from maze_jax.runs.state import RunState
from maze_jax.training import fingerprint
from maze_jax.training.stored import StoredRun


def export_file(
    run: StoredRun, state: RunState, log: list[Json], out: str | os.PathLike[str], *, overwrite: bool
) -> Written:
    """Writes the run's weights to `out`. `state` and `log` are from when those were read."""
    path = new_file(out, overwrite=overwrite)
    if path.suffix.lower() != SUFFIX or is_builtin(path):
        raise InputError(f"this model is exported as one file, such as model{SUFFIX}, and not as {path}")
    state.inputs.check()
    if isinstance(state, ExportedState):
        check_input(ModelFile(state.path).file)

    task, weights, step = run
    groups = {"weights": weights.trainable, "frozen": weights.frozen}
    if task.code_probe:
        groups[fingerprint.GROUP] = fingerprint.take_fingerprint(task, weights, _stored_fingerprint(state))
    write_model(path, Contents(_describe(run, state, log), groups, state.assets or task.assets()))

    count = sum(array.size for array in (weights.frozen | weights.trainable).values())
    message = f"Exported {count:,} parameters, from step {step:,}, to {path}"
    code = task.config.user_code(state.assets)
    if code:
        message += f"\nThe file does not hold the code of {', '.join(code)}. Send that too; it needs --trust_code."
    return Written(message=message, out=str(path), parameters=count, step=step)


def _describe(run: StoredRun, state: RunState, log: list[Json]) -> Description:
    config = dataclasses.asdict(run.task.config)
    result = state.current_result
    if result and result.get("selected_step") == run.step:
        config["steps"] = result["steps"]  # An extension that has saved nothing is no part of these weights.
        result = {key: value for key, value in result.items() if key != "workdir"}
    else:
        result = None  # Its scores are those of other weights.
    portable = without_paths({"config": config, "facts": state.provenance, "result": result, "log": log})
    card = state.contents.description.card if isinstance(state, ExportedState) else None
    return Description(**portable, versions=state.description.get("versions", {}), step=run.step, card=card)


def _stored_fingerprint(state: RunState) -> Arrays | None:
    """Returns the fingerprint that the run kept. Its inputs spare us the validation files, which may be gone."""
    saved = state.contents if isinstance(state, ExportedState) else Checkpoints(state.path).newest([fingerprint.GROUP])
    return saved.groups.get(fingerprint.GROUP) if saved else None
