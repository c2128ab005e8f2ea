"""From a config to its model: the class that it names, and the options that the class takes."""

import ast
import collections.abc
import contextlib
import functools
import inspect
import types
import typing
from typing import Literal

from maze_jax.aliases import Json
from maze_jax.config.fields import convert
from maze_jax.config.registry import MODELS
from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError, about
from maze_jax.io.code import import_named
from maze_jax.models.base import WorldModel
from maze_jax.nn.spec import ModuleSpec

_SCALARS = (bool, int, float, str)


def model_class(name: str) -> type[WorldModel]:
    """A world model's class.

    Args:
        name: one of `MODELS`, or your own `package.module:Class`.
    """
    with about("config.model.name"):
        found = import_named(MODELS.get(name, name))
    if not (isinstance(found, type) and issubclass(found, WorldModel)):
        raise InputError(f"config.model.name: {name} is not a subclass of maze_jax.models.WorldModel")
    return found


def model_spec(config: WorldConfig) -> ModuleSpec[WorldModel]:
    return ModuleSpec(functools.partial(model_class(config.model.name), config, **typed_options(config)))


def typed_options(config: WorldConfig) -> Json:
    """`config.model.options`, each as the type that the model's `__init__` gives it."""
    name, given, (known, takes_any) = config.model.name, config.model.options, _parameters(config)
    if unknown := next((key for key in given if key not in known and not takes_any), None):
        listed = f"its options are {', '.join(known)}" if known else "it has none"
        hint = f". Did you mean config.model.{unknown}?" * hasattr(config.model, unknown)
        raise InputError(f"config.model.options.{unknown} is not an option of {name}: {listed}{hint}")
    if missing := next((key for key, each in known.items() if each.default is each.empty and key not in given), None):
        raise InputError(f"{name} needs config.model.options.{missing}, which has no default")
    return {key: _typed(f"config.model.options.{key}", value, known.get(key)) for key, value in given.items()}


def default_options(config: WorldConfig) -> dict[str, object]:
    """The defaults that JSON holds as they are. A run stores them, so that an edit to one leaves its model alone."""
    defaults = {}
    for name, parameter in _parameters(config)[0].items():
        with contextlib.suppress(InputError):
            if (
                isinstance(default := parameter.default, int | float | str | tuple | None)
                and _typed(name, default, parameter) == default
            ):
                defaults[name] = _typed(name, default, parameter)
    return defaults


def _parameters(config: WorldConfig) -> tuple[dict[str, inspect.Parameter], bool]:
    """Those after `config` and `rngs`, and whether any other name goes. `**keywords` are for the base class."""
    known, is_base = dict[str, inspect.Parameter](), False
    for kind in (kind for kind in model_class(config.model.name).__mro__ if "__init__" in vars(kind)):
        signature = inspect.signature(initialiser := vars(kind)["__init__"])
        with contextlib.suppress(NameError):  # A postponed annotation may name what only a type checker imports.
            signature = inspect.signature(initialiser, eval_str=True)
        own = list(signature.parameters.values())
        named = {each.name: each for each in own[3:] if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
        known = named | known
        if not any(each.kind == each.VAR_KEYWORD for each in own):
            return known, is_base and not named  # No base class takes the keywords, so the model itself does.
        is_base = True
    return known, True


def _typed(subject: str, value: object, parameter: inspect.Parameter | None) -> object:
    """By the annotation, or else by the default. Failing both, text is a Python literal if it reads as one."""
    annotation, default = (parameter.annotation, parameter.default) if parameter else (None, None)
    if typing.get_origin(annotation) in (list, collections.abc.Sequence):
        annotation = types.GenericAlias(tuple, (*typing.get_args(annotation), ...))
    # A whole default, such as 0, may stand for any number.
    kind = (
        annotation
        if _is_convertible(annotation)
        else type(default)
        if isinstance(default, bool | float | str)
        else None
    )
    if kind is str and not isinstance(value, str):
        raise InputError(f"{subject} is {value!r}, but must be a text")
    if kind:
        return value if kind is str else convert(subject, kind, value)
    if isinstance(value, str):
        with contextlib.suppress(ValueError, SyntaxError):
            value = ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    if isinstance(default, int) and isinstance(value, str):
        return convert(subject, float, value)
    group, _, name = subject.rpartition(".")
    return convert(group, dict[str, object], {name: value})[name]


def _is_convertible(annotation: object) -> bool:
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if type(None) in members:
        return len(members) == 2 and any(map(_is_convertible, members))
    return (
        annotation in _SCALARS
        or origin is Literal
        or (origin is tuple and members[1:] == (...,) and members[0] in _SCALARS)
    )
