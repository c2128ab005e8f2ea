"""The keys of a language model with a spatial memory. docs/lm-memory.md describes them."""

import dataclasses
import json
from collections.abc import Collection, Mapping
from typing import Literal

from maze_jax.config.fields import MAX_WIDTH, bounded
from maze_jax.config.models import ModelConfig, built_in_keys, upgrade_model_keys
from maze_jax.config.options import option
from maze_jax.config.schema import Config
from maze_jax.config.world import DataConfig, WalkOptions, WorldConfig
from maze_jax.errors import InputError

Kind = Literal["where", "beside", "blocked", "open", "other"]
BORROWED_MEMORY = "memory.json"  # Among a run's assets.


@dataclasses.dataclass(frozen=True)
class BridgedModelConfig:
    pretrained: str = ""
    from_run: str = ""
    tune: bool = False
    lora_rank: int = bounded(0, 0, MAX_WIDTH + 1)
    remat: bool = False
    reads_moves: bool = True
    control: Literal["none", "constant", "no_update", "map_in_prompt"] = "none"
    # The bridge
    soft_tokens: int = bounded(4, 1, 1025)
    width: int = bounded(128, 1, MAX_WIDTH + 1)
    heads: int = bounded(4, 1)
    reads_question: bool = True
    probe_weight: float = bounded(1.0, 0)

    @property
    def name(self) -> str:
        return self.pretrained

    @property
    def has_memory(self) -> bool:
        return self.control in ("none", "no_update")

    @property
    def lists_moves(self) -> bool:
        """Whether the prompt has the moves. A control has no other way to know of them."""
        return self.reads_moves or self.control != "none"

    @property
    def has_probe(self) -> bool:
        return self.has_memory and self.probe_weight > 0


@dataclasses.dataclass(frozen=True)
class QuestionDataConfig(DataConfig):
    questions: tuple[Kind, ...] = ("where", "beside", "blocked")
    varied_wordings: bool = False
    tagged: bool = False
    walks_per_question: int = bounded(1, 1)


@dataclasses.dataclass(frozen=True)
class MemoryWorldConfig(WorldConfig):
    """The config of a world model that serves as a memory. Its user knows the model's keys as `config.memory`."""

    model_group = "memory"


@dataclasses.dataclass(frozen=True)
class LmMemoryConfig(Config):
    model: BridgedModelConfig = BridgedModelConfig()
    memory: ModelConfig = ModelConfig()  # noqa: RUF009 (it is frozen)
    data: QuestionDataConfig = QuestionDataConfig()

    @property
    def model_name(self) -> str:
        return self.model.name

    @property
    def has_new_memory(self) -> bool:
        """Whether `memory` describes one to train from scratch."""
        return self.model.has_memory and not self.model.from_run

    def world(self, memory: ModelConfig | None = None) -> WorldConfig:
        """Returns the position task that has this run's walks and, unless another is given, its new memory."""
        shared = {field.name: getattr(self, field.name) for field in dataclasses.fields(Config) if field.name != "task"}
        data = DataConfig(**{field.name: getattr(self.data, field.name) for field in dataclasses.fields(DataConfig)})
        if memory is None:
            memory = self.memory if self.has_new_memory else ModelConfig.from_values({})
        return MemoryWorldConfig(task="seq", **shared, model=memory, data=data)

    def user_code(self, assets: Mapping[str, bytes]) -> list[str]:
        if BORROWED_MEMORY not in assets:
            return self.world().user_code(assets)
        return self.world(borrowed_model(assets)).user_code(assets)

    def unused_keys(self, from_files: Collection[str] = ()) -> dict[str, str]:
        model = self.model
        control = f"config.model.control is {model.control}"
        unused = self.world().unused_keys(from_files)
        for name in ("dropout", "head_weight", "table_weight", "readout"):
            unused[f"memory.{name}"] = "only the memory's frames are used, without dropout"
        if not self.has_new_memory:
            options = {f"options.{name}" for name in self.memory.options}
            for name in built_in_keys() | self.memory.key_names() | options:
                unused[f"memory.{name}"] = "the memory is that run's" if model.has_memory else control
        if not model.from_run:
            unused["model.tune"] = "a new memory always trains"
        if model.control != "none":
            unused["model.reads_moves"] = control
        if not model.has_memory:
            for name in ("from_run", "tune", "width", "heads", "reads_question", "probe_weight"):
                unused[f"model.{name}"] = control
        if model.control == "map_in_prompt":
            unused["model.soft_tokens"] = control
        return unused

    def check(self) -> None:
        model = self.model
        if self.data.foreign:
            raise InputError("config.data.foreign: the answers to the questions come from our rules")
        self.world().check()
        if not model.pretrained:
            raise InputError("config.model.pretrained must name the language model: a folder, or a model on the Hub")
        if "where" not in self.data.questions:
            raise InputError("config.data.questions must include where, since the accuracy is that of positions")
        if self.data.walks_per_question > 1 and not model.has_probe:
            raise InputError("config.data.walks_per_question must be 1 here: only a probe learns from the other walks")
        if model.width % model.heads:
            raise InputError(f"config.model.heads ({model.heads}) must divide config.model.width ({model.width})")
        if model.control == "map_in_prompt" and not model.lora_rank:
            raise InputError(
                "config.model.control=map_in_prompt has nothing to train without config.model.lora_rank. "
                "To score the untrained model, give `eval` such a run and --checkpoint=first"
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class LmMemoryOptions(WalkOptions):
    """The evaluation options of a language model with a memory."""

    questions: bool = option(False, "lm_memory: also ask each kind that it learned, in seen and unseen words")
    other_maze: bool = option(False, "lm_memory: as a control, give the memory another record's maze")


def borrowed_model(assets: Mapping[str, bytes]) -> ModelConfig:
    """Returns the keys of the world model that a run has borrowed as its memory."""
    try:
        values = dict(upgrade_model_keys(json.loads(assets[BORROWED_MEMORY]))["model"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"the run's {BORROWED_MEMORY} is damaged: {error!r}") from None
    return ModelConfig.from_values(values)
