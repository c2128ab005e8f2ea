"""A decoder's shape, and its form as the `config.json` of a Hugging Face folder."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from maze_jax.aliases import Json
from maze_jax.errors import InputError

_CLASSES = {"llama": "LlamaForCausalLM", "qwen2": "Qwen2ForCausalLM", "qwen3": "Qwen3ForCausalLM"}
_QWEN3_HEAD_WIDTH = 128
_SIZES = {
    "vocabulary": "vocab_size",
    "width": "hidden_size",
    "mlp_width": "intermediate_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_width": "head_dim",
    "positions": "max_position_embeddings",
}


class RopeScaling(NamedTuple):
    """Llama 3's scaling of rotary positions, with its own names for the settings."""

    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: float

    def apply(self, frequencies: jax.Array) -> jax.Array:
        """Slows the waves that turned seldom within the first context length by `factor`, and keeps the quick ones."""
        turns = frequencies * self.original_max_position_embeddings / (2 * math.pi)
        kept = jnp.clip((turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor), 0, 1)
        return frequencies * (kept + (1 - kept) / self.factor)


@dataclasses.dataclass(frozen=True)
class Architecture:
    vocabulary: int
    width: int
    mlp_width: int
    layers: int
    heads: int
    kv_heads: int
    head_width: int
    positions: int = 1 << 17
    kind: str = "llama"
    rope_base: float = 10_000.0
    epsilon: float = 1e-6
    tied: bool = False
    attention_bias: bool = False
    mlp_bias: bool = False
    rope_scaling: RopeScaling | None = None

    def frequencies(self) -> jax.Array:
        """Returns the frequencies of the rotary positions, in radians a token."""
        plain = self.rope_base ** -(jnp.arange(0, self.head_width, 2) / self.head_width)
        return self.rope_scaling.apply(plain) if self.rope_scaling else plain

    def has_bias(self, projection: str) -> bool:
        if self.kind == "qwen2":
            return projection in ("q_proj", "k_proj", "v_proj")
        return self.mlp_bias if projection in ("gate_proj", "up_proj", "down_proj") else self.attention_bias

    def to_json(self) -> dict[str, object]:
        values: dict[str, object] = {
            "architectures": [_CLASSES[self.kind]],
            "model_type": self.kind,
            **{key: getattr(self, name) for name, key in _SIZES.items()},
            "hidden_act": "silu",
            "rope_theta": self.rope_base,
            "rms_norm_eps": self.epsilon,
            "tie_word_embeddings": self.tied,
            "attention_bias": self.attention_bias,
            "mlp_bias": self.mlp_bias,
        }
        if self.rope_scaling:
            values["rope_scaling"] = {"rope_type": "llama3", **self.rope_scaling._asdict()}
        return values

    @classmethod
    def from_json(cls, values: Json) -> "Architecture":
        """Reads a `config.json`, and refuses settings with which our logits would differ from `transformers`."""
        kind = values.get("model_type")
        rope = values.get("rope_scaling") or values.get("rope_parameters") or {}
        if not isinstance(kind, str) or kind not in _CLASSES:
            raise InputError(f"its model_type is {kind!r}, but the decoder takes {', '.join(_CLASSES)}")
        if not isinstance(rope, dict):
            raise InputError(f"its config.json describes the rotary positions by {rope!r:.40}, not by an object")
        scaling = rope.get("rope_type", rope.get("type", "default"))
        unsupported = {
            f"scaled rotary positions of the kind {scaling!r:.40}": scaling not in ("default", "llama3"),
            "rotary positions on part of each head": (rope | values).get("partial_rotary_factor") not in (None, 1),
            "sliding-window attention": values.get("use_sliding_window"),
            "an activation other than SiLU": values.get("hidden_act", "silu") != "silu",
            "quantised weights": values.get("quantization_config"),
        }
        for feature, is_used in unsupported.items():
            if is_used:
                raise InputError(f"it has {feature}, which the decoder does not take")
        try:
            heads = values["num_attention_heads"]
            head_width = _QWEN3_HEAD_WIDTH if kind == "qwen3" else values["hidden_size"] // heads
            defaults = {"kv_heads": heads, "head_width": head_width, "positions": cls.positions}
            sizes: dict[str, Any] = {
                name: int(values.get(key) or defaults.get(name) or values[key]) for name, key in _SIZES.items()
            }
            rope_scaling = None
            if scaling == "llama3":
                rope_scaling = RopeScaling(*(float(rope[name]) for name in RopeScaling._fields))
            return cls(
                **sizes,
                kind=kind,
                rope_base=float(rope.get("rope_theta") or values.get("rope_theta", cls.rope_base)),
                epsilon=float(values.get("rms_norm_eps", cls.epsilon)),
                tied=bool(values.get("tie_word_embeddings")),
                attention_bias=bool(values.get("attention_bias")),
                mlp_bias=bool(values.get("mlp_bias")) and kind == "llama",
                rope_scaling=rope_scaling,
            )
        except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
            raise InputError(f"its config.json lacks a size, or has a wrong one: {error!r}") from None
