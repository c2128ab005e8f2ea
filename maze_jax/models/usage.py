"""Which keys of `config.model` a user's own model reads, found by tracing it."""

import dataclasses
import functools

import jax

from maze_jax.config.models import ModelConfig
from maze_jax.config.world import WorldConfig
from maze_jax.models import model_class
from maze_jax.models.base import Score, WorldModel
from maze_jax.models.loading import typed_options
from maze_jax.models.tokens import Example
from maze_jax.nn.spec import ModuleSpec, Parameters


def unread_keys(config: WorldConfig, example: Example) -> set[str]:
    unread = {field.name for field in dataclasses.fields(ModelConfig)} - {"name", "match_params", "readout", "options"}

    class Watched(ModelConfig):
        def __getattribute__(self, name: str) -> object:
            unread.discard(name)
            return super().__getattribute__(name)

        # Those of a dataclass read every field.
        __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]

    watched = dataclasses.replace(config, model=Watched(**dataclasses.asdict(config.model)))
    spec = ModuleSpec(functools.partial(model_class(config.model.name), watched, **typed_options(config)))

    def score(parameters: Parameters, example: Example) -> Score:
        key = jax.random.key(0)
        return spec.bind(parameters, key).score(example, key)

    jax.eval_shape(score, spec.shapes, example)
    if model_class(config.model.name).context_needed is not WorldModel.context_needed:
        unread.discard("context_length")
    return {f"model.{name}" for name in unread}
