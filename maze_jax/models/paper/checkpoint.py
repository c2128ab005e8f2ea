"""Reading a checkpoint of the reference implementation: its `.pt` file, or a state dict as safetensors."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors

from maze_jax.errors import InputError, optional_module

_TRACE_FORMAT = "agimaze_predict.byte_transformer.txt_trace.v1"
_OLDER_AUX_FORMATS = ("agimaze_predict.aux_transformer.v1", "agimaze_predict.aux_transformer.v2")
_OF_OLDER_HEAD = ("aux_denoise_", "aux_mask_")  # A head for training alone, which the third format replaced.
_FORMATS = (
    "agimaze_predict.byte_transformer.v1",
    _TRACE_FORMAT,
    *_OLDER_AUX_FORMATS,
    "agimaze_predict.aux_transformer.v3",
    "agimaze_predict.visual_transformer.v0",
)


class ReferenceCheckpoint(NamedTuple):
    """`rollout` holds the depth and the initial context of a model of text traces."""

    settings: dict[str, object]
    arrays: dict[str, np.ndarray]
    is_text: bool = False
    rollout: dict[str, object] | None = None


def read_reference(file: str) -> ReferenceCheckpoint:
    path = Path(file).expanduser()
    try:
        with path.open("rb") as stream:
            head = stream.read(32)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if head.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer, not the weights; run `git lfs pull`")
    if head[8:9] == b"{":
        return _read_safetensors(path)
    if head.startswith((b"PK", b"\x80")):
        return _read_torch(path)
    raise InputError("this is neither a PyTorch .pt file nor a safetensors file")


def _checkpoint(kind: str | None, settings: dict[str, object], arrays: dict[str, np.ndarray]) -> ReferenceCheckpoint:
    if kind in _OLDER_AUX_FORMATS:
        settings = {name: value for name, value in settings.items() if not name.startswith(_OF_OLDER_HEAD)}
        arrays = {name: array for name, array in arrays.items() if not name.startswith(_OF_OLDER_HEAD)}
    return ReferenceCheckpoint(settings, arrays, kind == _TRACE_FORMAT)


def _read_safetensors(path: Path) -> ReferenceCheckpoint:
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            arrays = {name: np.asarray(file.get_tensor(name), np.float32) for name in file.keys()}  # noqa: SIM118
        settings = dict(json.loads(metadata.get("model_config", "{}")))
    except (safetensors.SafetensorError, ValueError, TypeError) as error:
        raise InputError(f"the safetensors file is damaged: {error}") from None
    if not settings:
        raise InputError("its metadata has no model_config, so it is not a checkpoint of the reference")
    return _checkpoint(metadata.get("format"), settings, arrays)


def _read_torch(path: Path) -> ReferenceCheckpoint:
    torch = optional_module("torch", "torch")
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # PyTorch has no one error for a file that it will not load.
        raise InputError(f"PyTorch cannot load it as plain weights: {str(error).splitlines()[0][:200]}") from None
    kind = saved.get("format") if isinstance(saved, dict) else None
    if kind not in _FORMATS:
        raise InputError(f"its format is {kind!r}, not one of {', '.join(_FORMATS)}")
    try:
        arrays = {name: tensor.detach().float().numpy() for name, tensor in saved["model_state_dict"].items()}
        return _checkpoint(kind, dict(saved["model_config"]), arrays)._replace(rollout=saved.get("rollout"))
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"it lacks a usable model_config or model_state_dict: {error!r}") from None
