"""The keys of `config.model`. Each built-in model has a class with its own keys, their checks and their effect.

They stand apart from the networks so that a mistake is refused without importing JAX. Any other model takes its
settings as `options`. tests/config/test_usage.py holds `unused` to the models' programs.
"""

import dataclasses
from collections.abc import Iterator
from typing import ClassVar, Literal

from maze_jax.config.fields import MAX_LAYERS, WIDEST, bounded
from maze_jax.config.schema import Rule
from maze_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class CommonKeys:
    """The keys that any model may read. The methods take the whole group, with `readout` resolved."""

    READOUTS: ClassVar[tuple[str, ...]] = ()  # The first that suits the task is the default.

    name: str = "cellular"
    width: int = bounded(128, 1, WIDEST + 1)
    match_params: int = bounded(0, 0)
    layers: int = bounded(4, 1, MAX_LAYERS + 1)
    heads: int = bounded(4, 1)
    mlp_factor: int = bounded(4, 1)
    dropout: float = bounded(0.0, 0, 1)
    readout: Literal["auto", "visual_only", "full_text", "pointer", "bytes"] = "auto"
    options: dict[str, object] = dataclasses.field(default_factory=dict, hash=False)

    @staticmethod
    def width_units(model: "ModelConfig") -> dict[str, int]:
        """The numbers that must divide the width, each under the setting that asks for it."""
        return {}

    @staticmethod
    def board_problem(model: "ModelConfig", rows: int, columns: int) -> str | None:
        """Why the model cannot take a board of this size, if it cannot."""
        return None

    @staticmethod
    def check(model: "ModelConfig", is_text: bool) -> None:
        """Refuses values that cannot go together."""

    @staticmethod
    def unused(model: "ModelConfig", is_text: bool) -> Iterator[Rule]:
        yield from ()


@dataclasses.dataclass(frozen=True)
class TransformerKeys(CommonKeys):
    context_length: int = bounded(512, 1)
    init: Literal["paper", "fan_in", "mimetic"] = "paper"
    positions: Literal["learned", "grid"] = "learned"
    rotary: bool = False
    column_step: float = bounded(1.0, 1e-3, 1e3)
    locality: float = bounded(0.0, 0, 1e3)
    branch_scale: float = bounded(1.0, 0, 1e3)

    @staticmethod
    def width_units(model: "ModelConfig") -> dict[str, int]:
        units = {f"config.model.heads ({model.heads})": model.heads}
        units |= {"config.model.rotary": 4 * model.heads} if model.rotary else {}
        return units | ({"config.model.positions=grid": 8} if model.positions == "grid" else {})

    @staticmethod
    def unused(model: "ModelConfig", is_text: bool) -> Iterator[Rule]:
        yield "locality", not model.rotary, "config.model.rotary is not set"
        yield "column_step", model.positions != "grid" and not model.rotary, "no position embedding knows the columns"


@dataclasses.dataclass(frozen=True)
class ByteKeys(TransformerKeys):
    state_tokens: int = bounded(0, 0, 1025)


@dataclasses.dataclass(frozen=True)
class AuxKeys(ByteKeys):
    latents_per_byte: int = bounded(1, 1, 1025)
    gate_mode: Literal["learned", "fixed", "open", "off"] = "learned"
    gate_scale: float = bounded(1.0, 0)
    gate_init: float = bounded(0.05, 1e-9, 1)
    head_weight: float = bounded(0.0, 0)
    head_layers: int = bounded(1, 1, MAX_LAYERS + 1)

    @staticmethod
    def check(model: "ModelConfig", is_text: bool) -> None:
        if is_text:
            raise InputError("config.model.name: the aux model serves the position tasks only")

    @staticmethod
    def unused(model: "ModelConfig", is_text: bool) -> Iterator[Rule]:
        yield from TransformerKeys.unused(model, is_text)
        yield "gate_init", model.gate_mode != "learned", f"config.model.gate_mode is {model.gate_mode}"
        yield "gate_scale", model.gate_mode in ("open", "off"), f"config.model.gate_mode is {model.gate_mode}"
        yield "head_layers", not model.head_weight, "config.model.head_weight is 0"
        yield "latents_per_byte", model.gate_mode == "off" and not model.head_weight, "nothing reads the latents"


@dataclasses.dataclass(frozen=True)
class SpatialKeys(TransformerKeys):
    READOUTS = ("visual_only", "full_text")

    canvas: tuple[int, ...] = bounded((9, 17), 1, 1026)
    frame_width: int = bounded(0, 0, WIDEST + 1)
    spatial_layers: int = bounded(2, 1, MAX_LAYERS + 1)
    temporal_layers: int = bounded(2, 0, MAX_LAYERS + 1)
    history: int = bounded(8, 2)
    memory: Literal["canvas", "shuffled", "slots"] = "canvas"
    slots: int = bounded(16, 1, WIDEST + 1)
    gate_init: float = bounded(0.05, 1e-9, 1)
    remat: bool = False
    unroll: int = bounded(0, 0)

    @staticmethod
    def board_problem(model: "ModelConfig", rows: int, columns: int) -> str | None:
        lines, characters = 2 * rows + 1, 4 * columns + 1
        if lines <= model.canvas[0] and characters <= model.canvas[1]:
            return None
        return (
            f"a {rows}x{columns} board is {lines} lines of {characters} characters, "
            f"too large for config.model.canvas {model.canvas}"
        )

    @staticmethod
    def check(model: "ModelConfig", is_text: bool) -> None:
        check_width(model, "frame_width")
        if len(model.canvas) != 2:
            raise InputError("config.model.canvas must be two numbers: lines, characters")

    @staticmethod
    def unused(model: "ModelConfig", is_text: bool) -> Iterator[Rule]:
        yield from TransformerKeys.unused(model, is_text)
        yield "gate_init", model.readout != "full_text", "the visual_only readout has no gate"
        yield "history", not model.temporal_layers, "config.model.temporal_layers is 0"
        yield "slots", model.memory != "slots", f"config.model.memory is {model.memory}"
        yield "unroll", model.remat, "config.model.remat is set"


@dataclasses.dataclass(frozen=True)
class GatedKeys(SpatialKeys):
    """Of the reference's memory for a language model, which has a canvas and no readout."""

    @staticmethod
    def unused(model: "ModelConfig", is_text: bool) -> Iterator[Rule]:
        yield from TransformerKeys.unused(model, is_text)
        names = "layers context_length frame_width temporal_layers history slots gate_init unroll"
        yield names, True, "the gated memory does not use it"


@dataclasses.dataclass(frozen=True)
class CellularKeys(CommonKeys):
    READOUTS = ("pointer", "bytes")

    reach: int = bounded(3, 1, 16)
    jump_width: int = bounded(0, 0, WIDEST + 1)
    notes: bool = False
    given_start: bool = False
    head_weight: float = bounded(0.0, 0)
    remat: bool = False

    @staticmethod
    def width_units(model: "ModelConfig") -> dict[str, int]:
        return {f"config.model.heads ({model.heads})": model.heads} if model.readout == "bytes" else {}

    @staticmethod
    def check(model: "ModelConfig", is_text: bool) -> None:
        if is_text and model.readout == "pointer":
            raise InputError("config.model.readout: a pointer cannot write sentences; use bytes")
        if is_text and model.head_weight:
            raise InputError("config.model.head_weight: the training-only head is for the position tasks")

    @staticmethod
    def unused(model: "ModelConfig", is_text: bool) -> Iterator[Rule]:
        yield "heads dropout head_weight", model.readout == "pointer", "cellular uses it only with the bytes readout"
        yield "notes", not is_text, "cellular keeps notes only on traces"
        yield "head_weight", is_text, "the training-only head is for the position tasks"


@dataclasses.dataclass(frozen=True)
class ModelConfig(CellularKeys, SpatialKeys, AuxKeys):
    """All of `config.model`."""


GATED_MEMORY = "maze_jax.lm_memory.gated:GatedMemory"
OWN_KEYS: dict[str, type[CommonKeys]] = {
    "byte": ByteKeys,
    "aux": AuxKeys,
    "spatial": SpatialKeys,
    "cellular": CellularKeys,
    GATED_MEMORY: GatedKeys,
}


def keys_of(model: ModelConfig) -> type[CommonKeys]:
    return OWN_KEYS.get(model.name, CommonKeys)


def check_width(model: ModelConfig, key: str) -> None:
    for cause, unit in keys_of(model).width_units(model).items():
        if (width := getattr(model, key)) % unit:
            raise InputError(f"{cause} needs config.model.{key} ({width}) to be a multiple of {unit}")
