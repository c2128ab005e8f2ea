"""The keys of a language model with a spatial memory. docs/lm-memory.md describes them."""

import contextlib
import dataclasses
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Literal

from maze_jax.config.fields import WIDEST, bounded, build
from maze_jax.config.models import ModelConfig
from maze_jax.config.options import option
from maze_jax.config.schema import Config, without_effect
from maze_jax.config.world import DataConfig, WalkOptions, WorldConfig
from maze_jax.errors import InputError

Kind = Literal["where", "beside", "blocked"]
BORROWED_MEMORY = "memory.json"  # Among a run's assets.


@dataclasses.dataclass(frozen=True)
class BridgedModelConfig:
    pretrained: str = ""
    from_run: str = ""
    tune: bool = False
    lora_rank: int = bounded(0, 0, WIDEST + 1)
    remat: bool = False
    control: Literal["none", "constant", "no_update", "map_in_prompt"] = "none"
    # The bridge
    soft_tokens: int = bounded(4, 1, 1025)
    width: int = bounded(128, 1, WIDEST + 1)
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
    def has_probe(self) -> bool:
        return self.has_memory and self.probe_weight > 0


@dataclasses.dataclass(frozen=True)
class QuestionDataConfig(DataConfig):
    questions: tuple[Kind, ...] = ("where", "beside", "blocked")
    tagged: bool = False
    walks_per_question: int = bounded(1, 1)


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
        """The position task that has this run's walks and, unless another is given, its new memory."""
        shared = {field.name: getattr(self, field.name) for field in dataclasses.fields(Config) if field.name != "task"}
        data = DataConfig(**{field.name: getattr(self.data, field.name) for field in dataclasses.fields(DataConfig)})
        model = memory or (self.memory if self.has_new_memory else ModelConfig())
        return WorldConfig(task="seq", **shared, model=model, data=data)

    def user_code(self, assets: Mapping[str, bytes]) -> list[str]:
        if BORROWED_MEMORY not in assets:
            return self.world().user_code(assets)
        try:
            keys = json.loads(assets[BORROWED_MEMORY])["model"]
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"the run's {BORROWED_MEMORY} is damaged: {error!r}") from None
        return self.world(build(ModelConfig, keys, "model.")).user_code(assets)

    def unused_keys(self, from_files: Collection[str] = ()) -> dict[str, str]:
        model, control = self.model, f"config.model.control is {self.model.control}"
        of_model = [
            ("from_run tune width heads reads_question probe_weight", not model.has_memory, control),
            ("soft_tokens", model.control == "map_in_prompt", control),
            ("tune", not model.from_run, "a new memory always trains"),
        ]
        options = (f"options.{name}" for name in self.memory.options)
        every = " ".join([*(field.name for field in dataclasses.fields(ModelConfig)), *options])
        of_memory = [(every, not model.has_memory, control), (every, bool(model.from_run), "the memory is that run's")]
        of_memory += [("dropout head_weight readout", True, "only the memory's frames are used, without dropout")]
        of_world = {_of_memory(key): _of_memory(why) for key, why in self.world().unused_keys(from_files).items()}
        return of_world | without_effect("memory", of_memory) | without_effect("model", of_model)

    def check(self) -> None:
        model = self.model
        if self.data.foreign:
            raise InputError("config.data.foreign: the answers to the questions come from our rules")
        with naming_memory_keys():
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


@contextlib.contextmanager
def naming_memory_keys() -> Iterator[None]:
    """A world model speaks of its keys as `config.model`, which here are `config.memory`."""
    try:
        yield
    except InputError as error:
        raise InputError(_of_memory(str(error))) from None


def _of_memory(text: str) -> str:
    renamed = text.replace("config.model.", "config.memory.")
    return "memory." + renamed.removeprefix("model.") if renamed.startswith("model.") else renamed
