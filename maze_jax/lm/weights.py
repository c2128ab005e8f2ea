"""A decoder's weights in three forms: plain, adapted with LoRA on a frozen base, and as `transformers` has them."""

import functools
import math
import re
import zlib
from collections.abc import Mapping, Sequence

import jax
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.errors import InputError
from maze_jax.lm import quantization
from maze_jax.lm.architecture import Architecture
from maze_jax.lm.decoder import LanguageModel, Options
from maze_jax.nn.spec import ModuleSpec, Parameters

TOKEN_ROWS = ("embed_tokens", "lm_head")
_NEW_ROW_VARIANCE = 1e-5  # As a share of the old rows' covariance.
_pack = jax.jit(quantization.pack, static_argnums=1)
_unpack = jax.jit(quantization.unpack, static_argnums=1)


@functools.cache
def decoder_spec(architecture: Architecture, options: Options) -> ModuleSpec[LanguageModel]:
    return ModuleSpec(functools.partial(LanguageModel, architecture, options))


def depth_of(name: str) -> float:
    """Returns the number of a weight's layer. The embedding lies below all layers, and the rest above them."""
    if name.startswith("layers."):
        return int(name.split(".")[1])
    return -math.inf if name == "embed_tokens" else math.inf


def adapt(plain: Parameters, options: Options, seed: int) -> Parameters:
    """Adds adapters that change nothing yet, and rounds the base."""
    adapted: dict[str, Tree] = dict(plain)
    if not options.lora_rank:
        return adapted
    for name in plain:
        if name.endswith("kernel"):
            prefix = name.removesuffix("kernel")
            inputs, outputs = plain[name].shape
            packed = jax.device_get(_pack(adapted.pop(name), options.base_bits))
            adapted |= {prefix + part: array for part, array in packed.items()}
            noise = np.random.default_rng([seed, zlib.crc32(name.encode())]).uniform(-1, 1, (inputs, options.lora_rank))
            adapted[prefix + "lora_a"] = (noise * inputs**-0.5).astype(np.float32)
            adapted[prefix + "lora_b"] = np.zeros((options.lora_rank, outputs), np.float32)
    return adapted


def merge(adapted: Parameters, options: Options) -> Parameters:
    """Returns the plain weights that compute the same function. A rounded base stays rounded."""
    plain: dict[str, Tree] = dict(adapted)
    for prefix in [name.removesuffix("lora_a") for name in adapted if name.endswith("lora_a")]:
        down = np.asarray(plain.pop(prefix + "lora_a"))
        up = np.asarray(plain.pop(prefix + "lora_b"))
        held = {part: plain.pop(prefix + part) for part in quantization.names(options.base_bits)}
        plain[prefix + "kernel"] = np.asarray(_unpack(held, len(down)), np.float32) + options.lora_scale * down @ up
    return plain


def with_new_tokens(
    plain: Parameters, ids: Sequence[int], old_rows: int, seed: int, words: Sequence[Sequence[int]] | None = None
) -> Parameters:
    """Draws the rows of new tokens, at the input and at the output. By default they are close to the old rows' mean.

    Args:
        plain: the weights.
        ids: the new tokens.
        old_rows: the number of tokens before them.
        seed: of the draws.
        words: for rows that will not train, the old tokens that spell each new one. Its row is then a mix of theirs
            and of a random one, which tells apart tokens with the same words.
    """
    grown: dict[str, Tree] = dict(plain)
    for number, name in enumerate(name for name in TOKEN_ROWS if name in plain):
        old = np.asarray(plain[name])[:old_rows]
        mean = old.mean(0)
        centred = old - mean
        # A random mix of the centred rows has their covariance, which need not be factored, nor have full rank.
        mix = np.random.default_rng([seed, number]).standard_normal((len(ids), len(old)), np.float32)
        if words is None:
            offsets = mix @ centred * (_NEW_ROW_VARIANCE / (len(old) - 1)) ** 0.5
        else:
            noise = mix @ centred / (len(old) - 1) ** 0.5
            sums = np.stack([centred[list(spelling)].sum(0) for spelling in words])
            offsets = (sums + noise) / np.sqrt([[len(spelling) + 1] for spelling in words])
        grown[name] = np.pad(plain[name], ((0, max(max(ids) + 1 - len(plain[name]), 0)), (0, 0)))
        grown[name][list(ids)] = mean + offsets
    return grown


def from_transformers(arrays: Mapping[str, np.ndarray], architecture: Architecture) -> Parameters:
    plain: dict[str, Tree] = {}
    if architecture.tied and "lm_head.weight" in arrays:  # A tied matrix may be stored under either of its names.
        arrays = {"model.embed_tokens.weight": arrays["lm_head.weight"], **arrays}
    for name, expected in decoder_spec(architecture, Options()).shapes.items():
        theirs = _their_name(name)
        if theirs not in arrays:
            raise InputError(f"its weights lack {theirs}")
        array = arrays[theirs].T if name.endswith("kernel") else arrays[theirs]
        if array.shape != expected.shape:
            raise InputError(f"its {theirs} has the shape {arrays[theirs].shape}, which does not fit its config.json")
        plain[name] = np.ascontiguousarray(array, np.float32)
    return plain


def to_transformers(plain: Parameters) -> dict[str, np.ndarray]:
    return {
        _their_name(name): np.ascontiguousarray(array.T if name.endswith("kernel") else array)
        for name, array in plain.items()
    }


def _their_name(name: str) -> str:
    """Returns the name that `transformers` has for one of our parameters."""
    name = re.sub(r"\.(kernel|scale)$|(?<=^embed_tokens)$|(?<=^lm_head)$", ".weight", name)
    name = re.sub(r"\b[qkvo]_(proj|norm)", r"self_attn.\g<0>", name)
    name = re.sub(r"\b(gate|up|down)_proj", r"mlp.\g<0>", name)
    return name if name.startswith("lm_head") else f"model.{name}"
