"""Which keys of `config.model` a user's own model reads, found by tracing it."""

import dataclasses
import functools
from typing import Any

import jax

from maze_jax.config.world import ModelConfig, WorldConfig
from maze_jax.formats.tokens import Example
from maze_jax.models import model_class
from maze_jax.models.base import WorldModel
from maze_jax.models.parameters import Blueprint


def unread_keys(config: WorldConfig, example: Example) -> set[str]:
    unread = {field.name for field in dataclasses.fields(ModelConfig)} - {"name", "match_params", "readout"}

    class Watched(ModelConfig):
        def __getattribute__(self, name: str) -> Any:
            unread.discard(name)
            return super().__getattribute__(name)

        # Those of a dataclass read every field.
        __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]

    watched = dataclasses.replace(config, model=Watched(**dataclasses.asdict(config.model)))
    blueprint = Blueprint(functools.partial(model_class(config.model.name), watched))

    def score(parameters: Any, example: Example) -> Any:
        key = jax.random.key(0)
        return blueprint.bind(parameters, key).score(example, key)

    jax.eval_shape(score, blueprint.shapes, example)
    if model_class(config.model.name).context_needed is not WorldModel.context_needed:
        unread.discard("context_length")
    return {f"model.{name}" for name in unread}
