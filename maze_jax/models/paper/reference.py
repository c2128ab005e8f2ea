"""The reference implementation's weights, under our names."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError
from maze_jax.nn.spec import Shapes

_TIED_OUTPUT = re.compile(r"(aux_target_|target_)?output\.weight")
_NEVER_ACTS = r"visual_memory\.spatial_blocks\.\d+\.attention\..*"
_NEVER_ACTS_IN_VISUAL_ONLY = r"|text_blocks\..*|norm\..*"

# Applied in order.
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


def convert_weights(arrays: Mapping[str, np.ndarray], config: WorldConfig, shapes: Shapes) -> dict[str, np.ndarray]:
    """Our parameters from a state dict. Anything missing, left over or of another shape is refused."""
    ours = dict(_restacked(dict(_renamed(arrays, config))))
    if missing := sorted(set(shapes) - set(ours)):
        raise InputError(f"it lacks {len(missing)} weights that its model_config calls for, such as {missing[0]}")
    if extra := sorted(set(ours) - set(shapes)):
        raise InputError(f"it has {len(extra)} weights that its model_config has no place for, such as {extra[0]}")
    for name, array in ours.items():
        if array.shape != shapes[name].shape:
            raise InputError(f"{name} has shape {array.shape}, but its model_config calls for {shapes[name].shape}")
        if not np.isfinite(array).all():
            raise InputError(f"{name} holds NaN or infinite values")
    return {name: np.array(array, order="C") for name, array in ours.items()}


def _renamed(arrays: Mapping[str, np.ndarray], config: WorldConfig) -> Iterator[tuple[str, np.ndarray]]:
    never_acts = re.compile(_NEVER_ACTS + _NEVER_ACTS_IN_VISUAL_ONLY * (config.readout == "visual_only"))
    top_stack = {"visual_only": "", "full_text": "readout."}.get(config.readout, "main.")
    for name, array in arrays.items():
        if _TIED_OUTPUT.fullmatch(name):
            if not np.array_equal(array, arrays.get("token_embedding.weight", array), equal_nan=True):
                raise InputError(f"{name} is not tied to token_embedding.weight")
        elif not never_acts.fullmatch(name):
            for pattern, replacement in _RENAMES:
                name = re.sub(pattern, replacement, name)
            name = re.sub(r"^(?=(blocks|positions|norm)\.)", top_stack, name)
            yield name, array.T if name.endswith("kernel") else array


def _restacked(arrays: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """We keep the query apart, and the key with the value."""
    for name, array in arrays.items():
        value = arrays.get(name.replace(".key.", ".value."), array)
        if ".qkv." in name and array.ndim:
            query, key_value = np.split(array, [array.shape[-1] // 3], -1)
            yield from [(name.replace("qkv", "query"), query), (name.replace("qkv", "key_value"), key_value)]
        elif ".key." in name and value is not array and array.ndim and value.shape == array.shape:
            yield name.replace(".key.", ".key_value."), np.concatenate([array, value], -1)
        elif ".value." not in name:
            yield name, array
