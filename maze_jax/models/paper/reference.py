"""Reads a checkpoint of the reference implementation, as `.pt` or safetensors, and gives its weights our names."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors

from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError, optional_module
from maze_jax.nn.spec import Shapes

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

_TIED_OUTPUT = re.compile(r"(aux_target_|target_)?output\.weight")
# The reference stores these weights, but they never affect its output.
_UNUSED = r"visual_memory\.spatial_blocks\.\d+\.attention\..*"
_UNUSED_IN_VISUAL_ONLY = rf"{_UNUSED}|text_blocks\..*|norm\..*"

# From the reference's names to ours. These are applied in order.
_RENAMES = [
    (r"^(?:text_)?blocks\.(\d+)\.(?:aux|visual)_gate_logit", r"gates.\1"),
    (r"^token_embedding", "tokens"),
    (r"^aux_position_embedding", "latent_positions"),
    (r"^aux_blocks", "latent_blocks"),
    (r"^aux_target_", "head."),
    (r"^(target_|text_(?=blocks))", "readout."),
    (r"^visual_memory\.text_to_visual", "write"),
    (r"^visual_memory", "memory"),
    (r"(position|character|row|column)_embedding", r"\1s"),
    (r"(self|symmetric)_attention", "attention"),
    (r"(cross|visual)_attention", "cross"),
    (r"norm_1", "attention_norm"),
    (r"norm_2", "mlp_norm"),
    (r"norm_cross", "cross_norm"),
    (r"mlp\.(layers\.)?0", "up"),
    (r"mlp\.(layers\.)?2", "down"),
    (r"in_proj_", "qkv."),
    (r"(out_)?proj", "out"),
    (r"norm\.weight", "norm.scale"),
    (r"(tokens|positions|characters|rows|columns)\.weight", r"\1.embedding"),
    (r"weight$", "kernel"),
]


class ReferenceCheckpoint(NamedTuple):
    """A checkpoint's contents. `rollout` holds the depth and the initial context of a model of text traces."""

    settings: dict[str, object]
    arrays: dict[str, np.ndarray]
    is_text: bool = False
    rollout: dict[str, object] | None = None


def read_reference(file: str) -> ReferenceCheckpoint:
    """Reads a checkpoint, whose first bytes tell its format."""
    path = Path(file).expanduser()
    try:
        with path.open("rb") as stream:
            head = stream.read(32)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if head.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer, not the weights; run `git lfs pull`")
    if head[8:9] == b"{":  # A safetensors file begins with the length of its JSON header.
        return _read_safetensors(path)
    if head.startswith((b"PK", b"\x80")):  # PyTorch writes a zip file or a pickle.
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


def convert_weights(arrays: Mapping[str, np.ndarray], config: WorldConfig, shapes: Shapes) -> dict[str, np.ndarray]:
    """Returns our parameters from a state dict. It refuses a weight that is missing, left over or of another shape."""
    ours = dict(_restacked(dict(_renamed(arrays, config))))
    missing = sorted(shapes.keys() - ours.keys())
    if missing:
        raise InputError(f"it lacks {len(missing)} weights that its model_config calls for, such as {missing[0]}")
    extra = sorted(ours.keys() - shapes.keys())
    if extra:
        raise InputError(f"it has {len(extra)} weights that its model_config has no place for, such as {extra[0]}")
    for name, array in ours.items():
        if array.shape != shapes[name].shape:
            raise InputError(f"{name} has shape {array.shape}, but its model_config calls for {shapes[name].shape}")
        if not np.isfinite(array).all():
            raise InputError(f"{name} holds NaN or infinite values")
    return {name: np.array(array, order="C") for name, array in ours.items()}


def _renamed(arrays: Mapping[str, np.ndarray], config: WorldConfig) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the weights that we use, under our names. PyTorch's kernels are transposed."""
    unused = _UNUSED_IN_VISUAL_ONLY if config.readout == "visual_only" else _UNUSED
    # The reference keeps its main blocks at the top level, and each of our models in another place.
    top_stack = {"visual_only": "", "full_text": "readout."}.get(config.readout, "main.")
    for name, array in arrays.items():
        if _TIED_OUTPUT.fullmatch(name):
            if not np.array_equal(array, arrays.get("token_embedding.weight", array), equal_nan=True):
                raise InputError(f"{name} is not tied to token_embedding.weight")
        elif not re.fullmatch(unused, name):
            for pattern, replacement in _RENAMES:
                name = re.sub(pattern, replacement, name)
            name = re.sub(r"^(?=(blocks|positions|norm)\.)", top_stack, name)
            yield name, array.T if name.endswith("kernel") else array


def _restacked(arrays: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the weights as our layers have them: an attention's query apart, and its key joined to its value."""
    for name, array in arrays.items():
        value = arrays.get(name.replace(".key.", ".value."), array)
        if ".qkv." in name and array.ndim:
            query, key_value = np.split(array, [array.shape[-1] // 3], -1)
            yield name.replace("qkv", "query"), query
            yield name.replace("qkv", "key_value"), key_value
        elif ".key." in name and value is not array and array.ndim and value.shape == array.shape:
            yield name.replace(".key.", ".key_value."), np.concatenate([array, value], -1)
        elif ".value." not in name:
            yield name, array
