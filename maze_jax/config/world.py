"""The keys of the three prediction tasks. docs/config.md describes them."""

import dataclasses
import re
from typing import Literal

from maze_jax.config.families import MAX_ACTIONS, Family
from maze_jax.config.fields import MOST_LAYERS, WIDEST, bounded
from maze_jax.config.schema import Config
from maze_jax.errors import InputError, about

# The readouts of each model; the first is its default.
_READOUTS = {"byte": (), "aux": (), "spatial": ("visual_only", "full_text"), "cellular": ("pointer", "bytes")}
BUILT_IN_MODELS = tuple(_READOUTS)


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    name: str = "cellular"
    width: int = bounded(128, 1, WIDEST + 1)
    match_params: int = bounded(0, 0)
    layers: int = bounded(4, 1, MOST_LAYERS + 1)
    heads: int = bounded(4, 1)
    mlp_factor: int = bounded(4, 1)
    dropout: float = bounded(0.0, 0, 1)
    context_length: int = bounded(512, 1)
    readout: Literal["auto", "visual_only", "full_text", "pointer", "bytes"] = "auto"
    gate_init: float = bounded(0.05, 1e-9, 1)
    remat: bool = False
    # byte
    state_tokens: int = bounded(0, 0, 1025)
    # aux
    latents_per_byte: int = bounded(1, 1, 1025)
    gate_mode: Literal["learned", "fixed", "open", "off"] = "learned"
    gate_scale: float = bounded(1.0, 0)
    head_weight: float = bounded(0.0, 0)
    head_layers: int = bounded(1, 1, MOST_LAYERS + 1)
    # spatial
    canvas: tuple[int, ...] = bounded((9, 17), 1, 1026)
    frame_width: int = bounded(0, 0, WIDEST + 1)
    spatial_layers: int = bounded(2, 1, MOST_LAYERS + 1)
    temporal_layers: int = bounded(2, 0, MOST_LAYERS + 1)
    history: int = bounded(8, 2)
    memory: Literal["canvas", "shuffled", "slots"] = "canvas"
    slots: int = bounded(16, 1, WIDEST + 1)
    # cellular
    reach: int = bounded(3, 1, 16)
    jump_width: int = bounded(0, 0, WIDEST + 1)
    notes: bool = False
    given_start: bool = False
    # byte, aux, spatial
    init: Literal["paper", "fan_in", "mimetic"] = "paper"
    positions: Literal["learned", "grid"] = "learned"
    rotary: bool = False
    # spatial
    unroll: int = bounded(0, 0)


@dataclasses.dataclass(frozen=True)
class DataConfig:
    families: tuple[str, ...] = ("3x3-keys",)
    horizons: tuple[int, ...] = bounded((1, 2, 4, 8), 1, MAX_ACTIONS + 1)
    policy: Literal["random", "goal"] = "random"
    size: int = bounded(0, 0)
    seed: int = bounded(0, 0, 2**32)
    eval_families: tuple[str, ...] = ()
    eval_size: int = bounded(1000, 1)
    train_files: tuple[str, ...] = ()
    valid_files: tuple[str, ...] = ()
    test_files: tuple[str, ...] = ()
    root: str = ""
    train_shards: tuple[str, ...] = ()
    valid_shards: tuple[str, ...] = ()
    length_groups: int = bounded(3, 1)
    device_megabytes: int = bounded(1024, 0)
    # text
    depth: int = bounded(8, 1, MAX_ACTIONS + 1)
    context: Literal["map", "start", "mixed"] = "map"
    reveal_map: bool = False
    holdout: bool = False


@dataclasses.dataclass(frozen=True)
class WorldConfig(Config):
    model: ModelConfig = ModelConfig()
    data: DataConfig = DataConfig()
    paper_run: str = ""

    @property
    def is_text(self) -> bool:
        return self.task == "text"

    @property
    def runs_best_on_each_core(self) -> bool:
        return True

    @property
    def readout(self) -> str:
        if self.model.readout != "auto" or not _READOUTS.get(self.model.name):
            return self.model.readout
        return "bytes" if self.model.name == "cellular" and self.is_text else _READOUTS[self.model.name][0]

    def width_units(self) -> dict[str, int]:
        """The numbers that must divide the width, each under the setting that asks for it."""
        model, units = self.model, {}
        if model.name in _READOUTS and self.readout != "pointer":
            units[f"config.model.heads ({model.heads})"] = model.heads
        if model.name in _READOUTS and model.name != "cellular":
            units |= {"config.model.rotary": 4 * model.heads} if model.rotary else {}
            units |= {"config.model.positions=grid": 8} if model.positions == "grid" else {}
        return units

    def sets(self, key: Literal["families", "eval_families"]) -> list[Family]:
        """The families under a key, each with a horizon. The same entry twice has twice the weight."""
        horizons = {"per_step": (1,), "text": (self.data.depth,)}.get(self.task, self.data.horizons)
        sets = []
        for name in getattr(self.data, key) or self.data.families:
            with about(f"config.data.{key}"):
                family = Family.parse(name)
            if family.horizon and self.task != "seq":
                raise InputError(f"config.data.{key}: {name!r} names a horizon, which only the seq task takes")
            own = (family.horizon,) if family.horizon else horizons
            sets += [dataclasses.replace(family, horizon=horizon) for horizon in own]
        return sets

    def canvas_problem(self, rows: int, columns: int) -> str | None:
        """Why the model cannot draw a board of this size, if it cannot."""
        lines, characters = 2 * rows + 1, 4 * columns + 1
        canvas = self.model.canvas
        if self.model.name != "spatial" or (lines <= canvas[0] and characters <= canvas[1]):
            return None
        return (
            f"a {rows}x{columns} board is {lines} lines of {characters} characters, "
            f"too large for config.model.canvas {canvas}"
        )

    def check(self) -> None:
        super().check()
        self._check_model()
        self._check_data()

    def _check_model(self) -> None:
        model = self.model
        if model.name not in _READOUTS and not re.fullmatch(r"[\w.]+:\w+", model.name):
            raise InputError(
                f"config.model.name is {model.name!r}, but must be one of {', '.join(_READOUTS)}, "
                "or package.module:Class"
            )
        if model.readout not in ("auto", *_READOUTS.get(model.name, ())):
            raise InputError(f"config.model.readout: the {model.name} model has no {model.readout} readout")
        if self.is_text and model.name == "aux":
            raise InputError("config.model.name: the aux model serves the position tasks only")
        if self.is_text and self.readout == "pointer":
            raise InputError("config.model.readout: a pointer cannot write sentences; use bytes")
        if self.is_text and model.head_weight:
            raise InputError("config.model.head_weight: the training-only head is for the position tasks")
        for key in ["width"] * (not model.match_params) + ["frame_width"] * (model.name == "spatial"):
            for cause, unit in self.width_units().items():
                if getattr(model, key) % unit:
                    raise InputError(
                        f"{cause} needs config.model.{key} ({getattr(model, key)}) to be a multiple of {unit}"
                    )
        if model.memory != "canvas" and model.name in _READOUTS and model.name != "spatial":
            raise InputError(f"config.model.memory is a control of the spatial model, not of {model.name}")
        if len(model.canvas) != 2:
            raise InputError("config.model.canvas must be two numbers: lines, characters")

    def _check_data(self) -> None:
        data = self.data
        for key in ("families", "horizons"):
            if not getattr(data, key):
                raise InputError(f"config.data.{key} is empty")
        if data.root and not data.train_shards:
            raise InputError("config.data.root needs config.data.train_shards, as in configs/paper.py")
        if data.root and data.train_files:
            raise InputError("config.data.root and config.data.train_files both name the training data")
        if data.holdout and (data.valid_files or not (data.root or data.train_files)):
            raise InputError(
                "config.data.holdout takes validation records out of the training files: "
                "it needs config.data.root or config.data.train_files, and no config.data.valid_files"
            )
        if data.context != "map" and not self.is_text:
            raise InputError("config.data.context: only the text task can do without the map")
        for family in self.sets("families") + self.sets("eval_families"):
            if problem := self.canvas_problem(family.rows, family.columns):
                raise InputError(f"{family.name}: {problem}")
