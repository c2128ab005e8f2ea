"""Noticing that a user's model now computes something else than it did in training.

A checkpoint keeps a few inputs, and what its last weights gave for them. Comparing outputs, and not source text,
covers every module that the model calls, and lets comments, renamings and refactorings through.
"""

import numpy as np
from etils import epath

from maze_jax import platforms
from maze_jax.errors import InputError
from maze_jax.runs.checkpoints import Arrays
from maze_jax.training.objective import Weights
from maze_jax.training.task import Task

GROUP = "fingerprint"
_INPUT, _OUTPUT, _PLATFORM = "input_", "output_", "on_"
_TOLERANCE = 5e-4
_TOLERANCE_ACROSS_PLATFORMS = 5e-2  # A model may ask for bfloat16, which each platform rounds in its own way.


def take_fingerprint(task: Task, weights: Weights, earlier: Arrays | None = None) -> Arrays:
    """Returns the arrays to store, or none for a built-in model. It takes the inputs of an `earlier` fingerprint."""
    probe = task.code_probe
    if probe is None:
        return {}
    inputs = _part(earlier, _INPUT) if earlier else probe.inputs()
    arrays = {_INPUT + name: array for name, array in inputs.items()}
    arrays |= {_OUTPUT + name: array for name, array in probe.outputs(weights, inputs).items()}
    return arrays | {_PLATFORM + platforms.backend_name(): np.ones(1, np.int32)}


def check_fingerprint(task: Task, weights: Weights, fingerprint: Arrays | None, folder: epath.Path) -> None:
    """Refuses changed code. `weights` are the last ones of the checkpoint, and an old one has no fingerprint."""
    probe = task.code_probe if fingerprint else None
    if probe is None or fingerprint is None:
        return
    now = probe.outputs(weights, _part(fingerprint, _INPUT))
    tolerance = _TOLERANCE if _PLATFORM + platforms.backend_name() in fingerprint else _TOLERANCE_ACROSS_PLATFORMS
    for name, then in _part(fingerprint, _OUTPUT).items():
        has_shape = name in now and now[name].shape == then.shape
        if not (has_shape and np.allclose(now[name], then, rtol=tolerance, atol=tolerance, equal_nan=True)):
            raise InputError(
                f"the code of {probe.name} has changed since {folder} was trained: with the same weights and "
                "inputs, it now computes something else. Restore the code, or train a new run with it"
            )


def _part(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
