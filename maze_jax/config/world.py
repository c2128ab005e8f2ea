"""The keys of the three prediction tasks. docs/config.md describes them."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal

from maze_jax.config.families import MAX_ACTIONS, Family
from maze_jax.config.fields import bounded
from maze_jax.config.models import GATED_MEMORY, OWN_KEYS, CommonKeys, ModelConfig, SpatialKeys, check_width, keys_of
from maze_jax.config.options import RecordOptions, option
from maze_jax.config.registry import MODELS
from maze_jax.config.schema import Config, Rule, without_effect
from maze_jax.errors import InputError, about

__all__ = ["DataConfig", "ModelConfig", "WorldConfig"]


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
    foreign: bool = False
    compile_each_bucket: bool = False


@dataclasses.dataclass(frozen=True)
class WorldConfig(Config):
    model: ModelConfig = ModelConfig()  # noqa: RUF009 (it is frozen)
    data: DataConfig = DataConfig()
    paper_run: str = ""

    @property
    def is_text(self) -> bool:
        return self.task == "text"

    @property
    def runs_best_on_each_core(self) -> bool:
        return True

    @property
    def model_name(self) -> str:
        return self.model.name

    @property
    def readout(self) -> str:
        suitable = (own for own in keys_of(self.model).READOUTS if own != "pointer" or not self.is_text)
        return next(suitable, "auto") if self.model.readout == "auto" else self.model.readout

    @property
    def _resolved_model(self) -> ModelConfig:
        return dataclasses.replace(self.model, readout=self.readout)  # type: ignore[arg-type]

    @property
    def reveals_map(self) -> bool:
        """Whether the model's frame shows the map even where its text has none. The byte model has no frame."""
        return self.data.reveal_map and self.model.name != "byte"

    @property
    def has_own_model(self) -> bool:
        return self.model.name not in (*MODELS, GATED_MEMORY)

    def user_code(self, assets: Mapping[str, bytes]) -> list[str]:
        names = [self.model.name] if self.has_own_model else []
        for family in self.sets("families") + self.sets("eval_families"):
            if family.is_code:
                names.append(family.source)
        return list(dict.fromkeys(names))

    def width_units(self) -> dict[str, int]:
        return keys_of(self.model).width_units(self._resolved_model)

    def sets(self, key: Literal["families", "eval_families"]) -> list[Family]:
        """The families under a key, each with a horizon. The same entry twice has twice the weight."""
        with about(f"config.data.{key}"):
            return self.with_horizons(getattr(self.data, key) or self.data.families)

    def with_horizons(self, names: Iterable[str]) -> list[Family]:
        """Returns each named family with its own horizon or, if it names none, once for each of the run's."""
        run_horizons = {"per_step": (1,), "text": (self.data.depth,)}.get(self.task, self.data.horizons)
        families = []
        for name in names:
            family = Family.parse(name)
            if family.horizon and self.task != "seq":
                raise InputError(f"{name!r} names a horizon, which only the seq task takes")
            horizons = (family.horizon,) if family.horizon else run_horizons
            families += [dataclasses.replace(family, horizon=horizon) for horizon in horizons]
        return families

    def canvas_problem(self, rows: int, columns: int) -> str | None:
        return keys_of(self.model).board_problem(self.model, rows, columns)

    def unused_keys(self, from_files: Collection[str] = ()) -> dict[str, str]:
        """`from_files` names the splits that are not generated. Of a user's own model, this knows nothing."""
        return without_effect("model", self._model_rules()) | without_effect("data", self._data_rules(from_files))

    def check(self) -> None:
        super().check()
        self._check_model()
        self._check_data()

    def _check_model(self) -> None:
        model, keys = self._resolved_model, keys_of(self.model)
        if model.name not in MODELS and not re.fullmatch(r"[\w.]+:\w+", model.name):
            raise InputError(
                f"config.model.name is {model.name!r}, but must be one of {', '.join(MODELS)}, or package.module:Class"
            )
        if model.readout not in ("auto", *keys.READOUTS):
            raise InputError(f"config.model.readout: the {model.name} model has no {model.readout} readout")
        if model.memory != "canvas" and keys not in (SpatialKeys, CommonKeys):
            raise InputError(f"config.model.memory is a control of the spatial model, not of {model.name}")
        if not model.match_params:
            check_width(model, "width")
        keys.check(model, self.is_text)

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
        if data.foreign and self.is_text:
            raise InputError("config.data.foreign is for the position tasks: a model writes only our game's sentences")
        if data.foreign and not (data.train_files and (data.valid_files or data.holdout)):
            raise InputError(
                "config.data.foreign: we cannot generate another simulator's records, so it needs "
                "config.data.train_files, and config.data.valid_files or config.data.holdout"
            )
        if data.context != "map" and not self.is_text:
            raise InputError("config.data.context: only the text task can do without the map")
        for family in () if data.foreign else self.sets("families") + self.sets("eval_families"):
            if problem := self.canvas_problem(family.rows, family.columns):
                raise InputError(f"{family.name}: {problem}")

    def _model_rules(self) -> Iterator[Rule]:
        model = self._resolved_model
        yield "width", model.match_params > 0, "config.model.match_params chooses the width"
        if keys := OWN_KEYS.get(model.name):
            every, own = ({field.name for field in dataclasses.fields(each)} for each in (ModelConfig, keys))
            yield " ".join(every - own), True, f"the {model.name} model does not use it"
            yield from keys.unused(model, self.is_text)

    def _data_rules(self, from_files: Collection[str]) -> Iterator[Rule]:
        data, trains_on_files = self.data, "train" in from_files
        scores_on_files = "valid" in from_files and "test" in from_files
        generated = (() if trains_on_files else data.families) + (
            () if scores_on_files else data.eval_families or data.families
        )
        yield "size policy", trains_on_files, "the run trains on files"
        yield "eval_families eval_size", scores_on_files, "the validation and test records come from files"
        yield "families horizons seed", not generated, "all records come from files"
        yield "families", trains_on_files and bool(data.eval_families), "the run trains on files"
        yield "horizons", self.task != "seq", "only the seq task takes horizons"
        yield "horizons", all(Family.parse(name).horizon for name in generated), "each family names its own horizon"
        yield "policy", self.task == "per_step", "a per_step record has one random action"
        yield "train_shards valid_shards", not data.root, "config.data.root is not set"
        yield "valid_shards", bool(data.valid_files) or data.holdout, "the validation records come from other files"
        yield "device_megabytes", not (trains_on_files or data.size), "the stream is made on the device"
        yield "depth", not self.is_text, "only traces have a depth"
        yield "reveal_map", data.context == "map", "config.data.context gives the map anyway"
        yield "reveal_map", self.model.name == "byte", "the byte model has no frame"


@dataclasses.dataclass(frozen=True, kw_only=True)
class WalkOptions(RecordOptions):
    """The evaluation options of every task whose records are walks."""

    horizon: int | None = option(None, "actions in each generated walk", least=1, below=MAX_ACTIONS + 1, generates=True)
    policy: Literal["random", "goal"] | None = option(
        None, "how the generated walks choose their actions", generates=True
    )
    mistakes: bool = option(False, "also list the wrong records, in the report's `mistakes`", has_flag=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class WorldOptions(WalkOptions):
    """The evaluation options of the three prediction tasks."""

    certify: bool = option(False, "check every cell and action of each maze")
    depth: int | None = option(
        None,
        "traces: use only the first actions (default: the run's data.depth, and for predict all)",
        least=1,
        below=MAX_ACTIONS + 1,
        verbs=("eval", "predict"),
        tasks=("text",),
    )
    context: Literal["map", "start"] | None = option(
        None,
        "traces: show the map, or only the start (default: the run's data.context)",
        verbs=("eval", "suite", "predict"),
        tasks=("text",),
    )
    free_running: bool = option(
        False, "traces: the model reads its own earlier sentences", verbs=("eval", "suite", "predict"), tasks=("text",)
    )
