"""From a config to its model: the class that it names, the keys that the class takes, and the model's size."""

import ast
import bisect
import collections.abc
import contextlib
import dataclasses
import functools
import inspect
import types
import typing
from typing import Any, Literal

from absl import logging
from flax import nnx

from maze_jax.config.fields import convert
from maze_jax.config.registry import MODELS
from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError, about
from maze_jax.io.code import import_named
from maze_jax.models.base import WorldModel
from maze_jax.nn.spec import ModuleSpec, count_values

_SCALARS = (bool, int, float, str)
_MAX_MATCHED_WIDTH = 2**15
# Ratios between the budget of parameters and the nearest model.
_WARN_ABOVE = 1.1
_REFUSE_ABOVE = 1.5


def model_class(name: str) -> type[WorldModel]:
    """Returns a world model's class.

    Args:
        name: a built-in model, or your own `package.module:Class`.
    """
    return _import_model(name, "config.model.name")


def resolve_model(config: WorldConfig) -> WorldConfig:
    """Imports the model, and returns the config with `model` converted to that model's dataclass and checked.

    The options' defaults are filled in. A run stores them, so that an edit to one leaves a trained model alone.
    """
    kind = _import_model(config.model.name, config.model_key("name"))
    values = dataclasses.asdict(config.model) | {"options": _resolve_options(kind, config)}
    config = dataclasses.replace(config, model=kind.config_class.from_keys(values, f"{config.model_group}."))
    config.check()
    return config


def build_model(config: WorldConfig, rngs: nnx.Rngs) -> WorldModel:
    """Makes the model of a config that `resolve_model` has returned."""
    model = model_class(config.model.name)(config, rngs, **config.model.options)
    if not hasattr(model, "config"):  # Flax needs no call of `super().__init__`, so a user's model may well lack one.
        WorldModel.__init__(model, config, rngs)
    return model


def model_spec(config: WorldConfig) -> ModuleSpec[WorldModel]:
    return ModuleSpec(functools.partial(build_model, resolve_model(config)))


def count_parameters(config: WorldConfig) -> int:
    return count_values(model_spec(config).shapes)


def match_parameters(config: WorldConfig) -> WorldConfig:
    """Returns the config with the width that comes nearest to `model.match_params`."""
    budget = config.model.match_params
    if not budget:
        return config

    def with_width(width: int) -> WorldConfig:
        return dataclasses.replace(config, model=dataclasses.replace(config.model, width=width))

    @functools.cache
    def count(width: int) -> int:
        return count_parameters(with_width(width))

    # Find a width that is too large, then bisect below it.
    step = config.model.width_step(config)
    max_width = 8 * step
    while count(max_width) < budget and max_width < _MAX_MATCHED_WIDTH:
        max_width *= 4
    widths = range(step, max_width + 1, step)
    above = bisect.bisect_left(widths, budget, key=count)
    width = min(widths[max(above - 1, 0) : above + 1], key=lambda width: abs(count(width) - budget))

    ratio = max(count(width) / budget, budget / max(count(width), 1))
    nearest = f"{config.model_key('match_params')} is {budget:,}, and the nearest width, {width}, has {count(width):,}"
    if ratio > _REFUSE_ABOVE:
        raise InputError(f"{nearest}: change {config.model_key('layers')} or {config.model_key('heads')} too")
    if ratio > _WARN_ABOVE:
        logging.warning("%s.", nearest)
    return with_width(width)


def _import_model(name: str, key: str) -> type[WorldModel]:
    with about(key):
        found = import_named(MODELS.get(name, name))
    if not (isinstance(found, type) and issubclass(found, WorldModel)):
        raise InputError(f"{key}: {name} is not a subclass of maze_jax.models.WorldModel")
    return found


def _resolve_options(kind: type[WorldModel], config: WorldConfig) -> dict[str, object]:
    """Returns the keyword arguments for the model's `__init__`: its defaults, and the options, converted."""
    given = config.model.options
    parameters, takes_any_name = _keyword_parameters(kind)
    options: dict[str, object] = {}
    for name, parameter in parameters.items():
        # A default that JSON cannot hold as it is, such as a function, stays in the code.
        with contextlib.suppress(InputError):
            default = _convert_option(name, parameter.default, parameter)
            if isinstance(parameter.default, int | float | str | tuple | None) and default == parameter.default:
                options[name] = default

    for name, value in given.items():
        key = config.model_key(f"options.{name}")
        if name not in parameters and not takes_any_name:
            listed = f"its options are {', '.join(parameters)}" if parameters else "it has none"
            hint = f". Did you mean {config.model_key(name)}?" if name in kind.config_class.key_names() else ""
            raise InputError(f"{key} is not an option of {config.model.name}: {listed}{hint}")
        options[name] = _convert_option(key, value, parameters.get(name))

    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in given:
            raise InputError(f"{config.model.name} needs {config.model_key(f'options.{name}')}, which has no default")
    return options


def _keyword_parameters(kind: type[WorldModel]) -> tuple[dict[str, inspect.Parameter], bool]:
    """Returns the parameters of `__init__` after `config` and `rngs`, and whether it also takes any other name.

    A class that takes `**keywords` is assumed to pass them to its base class.
    """
    found: dict[str, inspect.Parameter] = {}
    initialisers = [vars(base)["__init__"] for base in kind.__mro__ if "__init__" in vars(base)]
    for depth, initialiser in enumerate(initialisers):
        signature = inspect.signature(initialiser)
        with contextlib.suppress(NameError):  # A postponed annotation may name what only a type checker imports.
            signature = inspect.signature(initialiser, eval_str=True)
        parameters = list(signature.parameters.values())
        named = [each for each in parameters[3:] if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
        found = {each.name: each for each in named} | found
        if not any(each.kind == each.VAR_KEYWORD for each in parameters):
            # If the keywords reach a base class that has no use for any, the model must use them itself.
            return found, depth > 0 and not named
    return found, True


def _convert_option(key: str, value: object, parameter: inspect.Parameter | None) -> object:
    """Converts an option to its parameter's type. If that is not known, text is read as a Python literal."""
    kind = _option_type(parameter) if parameter else object
    if kind is str:
        if not isinstance(value, str):
            raise InputError(f"{key} is {value!r}, but must be a text")
        return value
    if kind is object and isinstance(value, str):
        with contextlib.suppress(ValueError, SyntaxError):
            value = ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
        if isinstance(value, str) and parameter and isinstance(parameter.default, int):
            kind = float
    return convert(key, kind, value)


def _option_type(parameter: inspect.Parameter) -> Any:
    """Returns the annotation if a config can hold that type, or else the type of the default, or else `object`."""
    annotation = parameter.annotation
    if typing.get_origin(annotation) in (list, collections.abc.Sequence):
        annotation = types.GenericAlias(tuple, (*typing.get_args(annotation), ...))
    if _is_config_type(annotation):
        return annotation
    # A whole default, such as 0, may stand for any number.
    if isinstance(parameter.default, bool | float | str):
        return type(parameter.default)
    return object


def _is_config_type(annotation: object) -> bool:
    members = typing.get_args(annotation)
    if type(None) in members:
        return len(members) == 2 and any(map(_is_config_type, members))
    if typing.get_origin(annotation) is tuple:
        return members[1:] == (...,) and members[0] in _SCALARS
    return annotation in _SCALARS or typing.get_origin(annotation) is Literal
