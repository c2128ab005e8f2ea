"""The keys that every world model has. A model adds its own in a subclass, which stands beside it."""

import dataclasses
import functools
import keyword
import pkgutil
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from maze_jax.aliases import Json
from maze_jax.config.fields import MAX_LAYERS, MAX_WIDTH, bounded, build, defaults_of, same, unknown_key
from maze_jax.config.registry import GATED_MEMORY, MODELS
from maze_jax.errors import InputError

if TYPE_CHECKING:
    from maze_jax.config.world import WorldConfig


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """The keys of `config.model`. The methods take the whole config, of which this is the `model`.

    Attributes:
        options: keyword arguments for the model's `__init__`.
    """

    # Whether the model can take the map from `Example.characters`, and so see it when the text leaves it out.
    has_map_input: ClassVar[bool] = True

    name: str = "cellular"
    width: int = bounded(128, 1, MAX_WIDTH + 1)
    match_params: int = bounded(0, 0)
    layers: int = bounded(4, 1, MAX_LAYERS + 1)
    heads: int = bounded(4, 1)
    mlp_factor: int = bounded(4, 1)
    dropout: float = bounded(0.0, 0, 1)
    context_length: int = bounded(512, 1)
    options: dict[str, object] = dataclasses.field(default_factory=dict, hash=False)

    @staticmethod
    def from_values(values: Mapping[str, object], prefix: str = "model.") -> "ModelConfig":
        """Converts values to the dataclass of the model that they name.

        A user's model is not imported, because the values may come from somebody else's run. Its keys are kept as
        they are until `models.loading.resolve_model` converts them.
        """
        name = values.get("name", ModelConfig.name)
        if isinstance(name, str) and is_built_in(name):
            return _built_in_class(name).from_keys(values, prefix)
        if not re.fullmatch(r"[\w.]+:\w+", str(name)):
            raise InputError(
                f"config.{prefix}name is {name!r}, but must be one of {', '.join(MODELS)}, or package.module:Class"
            )
        extra_keys = sorted(values.keys() - ModelConfig.key_names())
        for key in extra_keys:
            if not key.isidentifier() or key.startswith("_") or keyword.iskeyword(key) or hasattr(ModelConfig, key):
                raise unknown_key(prefix + key, [prefix + known for known in ModelConfig.key_names()])
        return build(_untyped_class(tuple(extra_keys)), values, prefix)

    @classmethod
    def from_keys(cls, values: Mapping[str, object], prefix: str) -> "ModelConfig":
        """Converts values to this class. It leaves out other models' keys, so that one file can serve many models."""
        extra_keys = values.keys() - cls.key_names()
        dropped = extra_keys & built_in_keys() if extra_keys else set()
        return build(cls, {key: value for key, value in values.items() if key not in dropped}, prefix)

    @classmethod
    def key_names(cls) -> set[str]:
        return {field.name for field in dataclasses.fields(cls)}

    def check(self, config: "WorldConfig") -> None:
        """Refuses values that cannot go together."""

    def unused_keys(self, config: "WorldConfig") -> dict[str, str]:
        """Returns the names of those keys that have no effect beside the others, each with the reason."""
        return {}

    def board_problem(self, config: "WorldConfig", rows: int, columns: int) -> str | None:
        """Returns why the model cannot take a board of this size, or None if it can."""
        return None

    def readout_for(self, config: "WorldConfig") -> str:
        """Returns the name of the model's readout, or `auto` if it has no choice of one."""
        return "auto"

    def width_step(self, config: "WorldConfig") -> int:
        """Returns the number among whose multiples `match_params` chooses the width."""
        return self.heads

    def require_multiple(self, config: "WorldConfig", key: str, factor: int, cause: str) -> None:
        """Refuses a width that is not a multiple of `factor`, which the key named in `cause` needs."""
        if key == "width" and self.match_params:
            return
        width = getattr(self, key)
        if width % factor:
            raise InputError(
                f"{config.model_key(cause)} needs {config.model_key(key)} ({width}) to be a multiple of {factor}"
            )


def is_built_in(name: str) -> bool:
    return name in MODELS or name == GATED_MEMORY


def built_in_keys() -> set[str]:
    """Returns every key that some built-in model has."""
    return set().union(*(_built_in_class(name).key_names() for name in MODELS))


def upgrade_model_keys(config: Json) -> Json:
    """Migrates a stored config from the releases in which every model had the keys of all models.

    A built-in model keeps its own keys. Which keys a user's model has is not known without running its code, so it
    keeps those that the user changed.
    """
    upgraded = dict(config)
    for group in ("model", "memory"):
        values = config.get(group)
        if not isinstance(values, dict) or not {"gate_mode", "canvas", "reach"} <= values.keys():
            continue
        name = str(values.get("name"))
        if is_built_in(name):
            dropped = built_in_keys() - _built_in_class(name).key_names()
        else:
            defaults = {key: value for model in MODELS for key, value in defaults_of(_built_in_class(model)()).items()}
            dropped = {key for key in defaults.keys() - ModelConfig.key_names() if same(values.get(key), defaults[key])}
        upgraded[group] = {key: value for key, value in values.items() if key not in dropped}
    return upgraded


def _built_in_class(name: str) -> type[ModelConfig]:
    return pkgutil.resolve_name(MODELS.get(name, name)).config_class


@functools.cache  # Two dataclasses are equal only if their class is the same.
def _untyped_class(keys: tuple[str, ...]) -> type[ModelConfig]:
    if not keys:
        return ModelConfig
    fields = [(key, object) for key in keys]
    return dataclasses.make_dataclass("UntypedModelConfig", fields, bases=(ModelConfig,), frozen=True, kw_only=True)
