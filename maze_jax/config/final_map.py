"""The keys and the evaluation options of the task whose answer is the final map. docs/frame-model.md describes them."""

import dataclasses
from collections.abc import Mapping

from maze_jax.config.families import MAX_ACTIONS
from maze_jax.config.fields import MAX_LAYERS, MAX_WIDTH, bounded
from maze_jax.config.grid_worlds import BUILTIN_WORLDS, WorldName
from maze_jax.config.options import RecordOptions, option
from maze_jax.config.schema import Config
from maze_jax.errors import InputError, about

MODELS = {
    "frame": "maze_jax.final_map.frame_model:FrameModel",
    "byte": "maze_jax.final_map.transformers:ByteMapModel",
    "spatial": "maze_jax.final_map.transformers:SpatialMapModel",
}
_FOREIGN_KEYS = {
    "frame": ("layers", "heads"),
    "byte": ("reach", "embedding_width", "global_width"),
    "spatial": ("reach", "embedding_width", "global_width"),
}


@dataclasses.dataclass(frozen=True)
class FinalMapData:
    families: tuple[str, ...] = ()
    eval_families: tuple[str, ...] = ()
    horizon: int = bounded(16, 1, MAX_ACTIONS + 1)
    min_horizon: int = bounded(1, 1, MAX_ACTIONS + 1)
    length_decay: float = bounded(2.0, 0, 100)
    every_frame: bool = False
    eval_size: int = bounded(256, 1, 2**20 + 1)
    seed: int = bounded(0, 0, 2**32)
    train_files: tuple[str, ...] = ()
    valid_files: tuple[str, ...] = ()
    test_files: tuple[str, ...] = ()

    @property
    def held_out_families(self) -> tuple[str, ...]:
        return self.eval_families or self.families

    def validation_keys(self) -> tuple[str, ...]:
        """Returns the keys that decide which records a run is validated on."""
        if self.valid_files:
            return ("valid_files",)
        has_lengths = all(WorldName.parse(name).horizon for name in self.held_out_families)
        keys = ("eval_families" if self.eval_families else "families", "eval_size", "seed")
        return keys if has_lengths else (*keys, "horizon")


@dataclasses.dataclass(frozen=True)
class FinalMapModelConfig:
    """`name` is one of `MODELS`, or the `module:Class` of a subclass of `FinalMapModel`."""

    name: str = "frame"
    width: int = bounded(32, 1, MAX_WIDTH + 1)
    reach: int = bounded(2, 1, 16)
    embedding_width: int = bounded(8, 1, MAX_WIDTH + 1)
    global_width: int = bounded(8, 0, MAX_WIDTH + 1)
    layers: int = bounded(2, 1, MAX_LAYERS + 1)
    heads: int = bounded(2, 1)


@dataclasses.dataclass(frozen=True)
class FinalMapConfig(Config):
    model: FinalMapModelConfig = FinalMapModelConfig()
    data: FinalMapData = FinalMapData()

    @property
    def model_name(self) -> str:
        return self.model.name

    def user_code(self, assets: Mapping[str, bytes]) -> list[str]:
        worlds = [WorldName.parse(name).source for name in self.data.families + self.data.eval_families]
        shipped = {*BUILTIN_WORLDS.values(), *MODELS}
        return [source for source in dict.fromkeys([self.model.name, *worlds]) if source not in shipped]

    def unused_keys(self) -> dict[str, str]:
        name = self.model.name
        unused = {f"model.{key}": f"the {name} model does not use it" for key in _FOREIGN_KEYS.get(name, ())}
        if self.data.train_files:
            for key in ("families", "eval_families", "horizon", "min_horizon", "eval_size", "seed"):
                unused[f"data.{key}"] = "the run's records come from files"
        return unused

    def check(self) -> None:
        super().check()
        self._check_model()
        data = self.data
        for key in ("families", "eval_families"):
            with about(f"config.data.{key}"):
                for name in getattr(data, key):
                    WorldName.parse(name)
        if data.train_files:
            if not data.valid_files:
                raise InputError("a run on config.data.train_files needs config.data.valid_files too")
            if data.every_frame:
                raise InputError("config.data.every_frame needs a world: a record holds only the first and last map")
            return
        if not data.families:
            raise InputError("name a world in config.data.families, or files in config.data.train_files")
        for name in data.families:
            parsed = WorldName.parse(name)
            if parsed.min_events:
                raise InputError(f"config.data.families: {name} asks for events, which only scoring can wait for")
            horizon = parsed.horizon or data.horizon
            if data.min_horizon > horizon:
                raise InputError(f"config.data.min_horizon is {data.min_horizon}, but {name} has {horizon} actions")

    def _check_model(self) -> None:
        model = self.model
        if model.name not in MODELS and ":" not in model.name:
            raise InputError(f"config.model.name is {model.name!r}, but must be {', '.join(MODELS)} or module:Class")
        if model.name == "frame" and model.global_width > model.width:
            raise InputError(f"config.model.global_width must be at most config.model.width ({model.width})")
        if model.name in ("byte", "spatial"):
            if model.width % 8 or model.width % (4 * model.heads):
                raise InputError(f"config.model.width ({model.width}) must be a multiple of 8 and of 4 times the heads")
            if self.data.every_frame:
                raise InputError(f"config.data.every_frame is set, but the {model.name} model writes only one map")


@dataclasses.dataclass(frozen=True, kw_only=True)
class FinalMapOptions(RecordOptions):
    horizon: int | None = option(
        None, "the actions of each generated walk", least=1, below=MAX_ACTIONS + 1, generates=True
    )
    levels: str | None = option(None, "start the walks from the boards in this file", generates=True)
    mistakes: bool = option(False, "also list the wrong records", has_flag=False)
