"""The keys of the three prediction tasks. docs/config.md describes them."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import ClassVar, Literal

from maze_jax.config.families import MAX_ACTIONS, Family
from maze_jax.config.fields import bounded
from maze_jax.config.models import ModelConfig, built_in_keys, is_built_in
from maze_jax.config.options import RecordOptions, option
from maze_jax.config.schema import Config
from maze_jax.errors import InputError, about

_CELLS_OF_A_SHORT_RUN = 5_000_000  # Over all its examples. That takes `cellular` about a minute of one core.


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
    # These three are for the text task.
    depth: int = bounded(8, 1, MAX_ACTIONS + 1)
    context: Literal["map", "start", "mixed"] = "map"
    reveal_map: bool = False

    holdout: bool = False
    foreign: bool = False
    compile_each_bucket: bool = False


@dataclasses.dataclass(frozen=True)
class WorldConfig(Config):
    model_group: ClassVar[str] = "model"  # Where the user wrote the model's keys.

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
    def is_short(self) -> bool:
        if self.model.name != "cellular" or self.readout != "pointer" or self.data.train_files or self.data.root:
            return False
        cells = [family.rows * family.columns for family in self.sets("families")]  # A user's own world has 0 here.
        return all(cells) and self.steps * self.batch_size * max(cells) <= _CELLS_OF_A_SHORT_RUN

    @property
    def model_name(self) -> str:
        return self.model.name

    @property
    def readout(self) -> str:
        return self.model.readout_for(self)

    @property
    def reveals_map(self) -> bool:
        """Whether the model's frame shows the map even where its text has none."""
        return self.data.reveal_map and self.model.has_map_input

    @property
    def has_own_model(self) -> bool:
        return not is_built_in(self.model.name)

    def model_key(self, name: str) -> str:
        """Returns the full name of one of the model's keys, for a message."""
        return f"config.{self.model_group}.{name}"

    def user_code(self, assets: Mapping[str, bytes]) -> list[str]:
        names = [self.model.name] if self.has_own_model else []
        for family in self.sets("families") + self.sets("eval_families"):
            if family.is_code:
                names.append(family.source)
        return list(dict.fromkeys(names))

    def sets(self, key: Literal["families", "eval_families"]) -> list[Family]:
        """Returns the families under a key, each with a horizon. An entry that is listed twice has twice the weight."""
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
        """Returns why the model cannot take a board of this size, or None if it can."""
        return self.model.board_problem(self, rows, columns)

    def unused_keys(self, from_files: Collection[str] = ()) -> dict[str, str]:
        """Returns the dotted keys without effect. `from_files` names the splits that are not generated."""
        model = self.model
        of_model = dict.fromkeys(built_in_keys() - model.key_names(), f"the {model.name} model does not use it")
        of_model |= model.unused_keys(self)
        if model.match_params:
            of_model["width"] = f"{self.model_key('match_params')} chooses the width"
        unused = {f"{self.model_group}.{name}": reason for name, reason in of_model.items()}
        return unused | {f"data.{name}": reason for name, reason in self._unused_data_keys(from_files).items()}

    def check(self) -> None:
        super().check()
        self.model.check(self)
        self._check_data()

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
        if data.foreign:
            return
        for family in self.sets("families") + self.sets("eval_families"):
            problem = self.canvas_problem(family.rows, family.columns)
            if problem:
                raise InputError(f"{family.name}: {problem}")

    def _unused_data_keys(self, from_files: Collection[str]) -> dict[str, str]:
        """Where a key has several reasons, the last one is reported."""
        data = self.data
        trains_on_files = "train" in from_files
        scores_on_files = "valid" in from_files and "test" in from_files
        generated: list[str] = []
        if not trains_on_files:
            generated += data.families
        if not scores_on_files:
            generated += data.eval_families or data.families

        unused = {}
        if not self.model.has_map_input:
            unused["reveal_map"] = f"the {self.model.name} model has no frame"
        if data.context == "map":
            unused["reveal_map"] = "config.data.context gives the map anyway"
        if not self.is_text:
            unused["depth"] = "only traces have a depth"
        if not trains_on_files and not data.size:
            unused["device_megabytes"] = "the stream is made on the device"
        if data.valid_files or data.holdout:
            unused["valid_shards"] = "the validation records come from other files"
        if not data.root:
            unused["train_shards"] = unused["valid_shards"] = "config.data.root is not set"
        if self.task == "per_step":
            unused["policy"] = "a per_step record has one random action"
        if self.task != "seq":
            unused["horizons"] = "only the seq task takes horizons"
        elif all(Family.parse(name).horizon for name in generated):
            unused["horizons"] = "each family names its own horizon"
        if trains_on_files:
            unused["size"] = unused["policy"] = "the run trains on files"
            if data.eval_families:
                unused["families"] = "the run trains on files"
        if scores_on_files:
            unused["eval_families"] = unused["eval_size"] = "the validation and test records come from files"
        if not generated:
            unused["families"] = unused["horizons"] = unused["seed"] = "all records come from files"
        return unused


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
