"""A decoder's shape, and its form as the `config.json` of a Hugging Face folder."""

import dataclasses
from typing import Any

from maze_jax.aliases import Json
from maze_jax.errors import InputError

_CLASSES = {"llama": "LlamaForCausalLM", "qwen2": "Qwen2ForCausalLM"}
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

    def has_bias(self, projection: str) -> bool:
        if self.kind == "qwen2":
            return projection in ("q_proj", "k_proj", "v_proj")
        return self.mlp_bias if projection in ("gate_proj", "up_proj", "down_proj") else self.attention_bias

    def to_json(self) -> dict[str, object]:
        return {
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

    @classmethod
    def from_json(cls, values: Json) -> "Architecture":
        """Refuses any setting that would make our logits differ from those of `transformers`."""
        kind, rope = values.get("model_type"), values.get("rope_parameters") or values.get("rope_scaling") or {}
        if kind not in _CLASSES:
            raise InputError(f"its model_type is {kind!r}, but the decoder takes {' and '.join(_CLASSES)}")
        unsupported = {
            "scaled rotary positions": rope.get("rope_type", rope.get("type", "default")) != "default",
            "sliding-window attention": values.get("use_sliding_window"),
            "an activation other than SiLU": values.get("hidden_act", "silu") != "silu",
            "quantised weights": values.get("quantization_config"),
        }
        if feature := next((feature for feature, used in unsupported.items() if used), None):
            raise InputError(f"it has {feature}, which the decoder does not take")
        try:
            heads = values["num_attention_heads"]
            defaults = {"kv_heads": heads, "head_width": values["hidden_size"] // heads, "positions": cls.positions}
            sizes: dict[str, Any] = {n: int(values.get(k) or defaults.get(n) or values[k]) for n, k in _SIZES.items()}
            return cls(
                **sizes,
                kind=kind,
                rope_base=float(rope.get("rope_theta") or values.get("rope_theta", cls.rope_base)),
                epsilon=float(values.get("rms_norm_eps", cls.epsilon)),
                tied=bool(values.get("tie_word_embeddings")),
                attention_bias=bool(values.get("attention_bias")),
                mlp_bias=bool(values.get("mlp_bias")),
            )
        except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
            raise InputError(f"its config.json lacks a size, or has a wrong one: {error!r}") from None
