"""Typed, bounded config fields, and the conversion of plain values to them."""

import ast
import dataclasses
import difflib
import math
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar

from maze_jax.errors import InputError

T = TypeVar("T")
_LARGEST_INT = 2**31 - 1
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def bounded(default: T, least: float, below: float = math.inf) -> T:
    """A number, or a tuple of numbers, with `least <= value < below`."""
    return dataclasses.field(default=default, metadata={"least": least, "below": below})


def build(schema: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """Makes a dataclass from nested values, which may be text from the command line."""
    fields = {field.name: field for field in dataclasses.fields(schema)}  # type: ignore[arg-type]
    types = typing.get_type_hints(schema)
    converted = {}
    for name, value in values.items():
        key = prefix + name
        if name not in fields:
            raise unknown_key(key, [prefix + known for known in fields])
        if dataclasses.is_dataclass(types[name]):
            if not isinstance(value, Mapping):
                raise InputError(f"config.{key} is a group of keys, not a value")
            converted[name] = build(types[name], value, key + ".")
        else:
            converted[name] = _convert(key, types[name], value, fields[name].metadata)
    return schema(**converted)


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    close = difflib.get_close_matches(key, list(known), n=1)
    return InputError(f"config.{key} is not a config key" + (f"; did you mean config.{close[0]}?" if close else ""))


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values as (dotted key, value)."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _convert(key: str, kind: Any, value: Any, limits: Mapping[str, float]) -> Any:
    if typing.get_origin(kind) is tuple:
        return tuple(_convert(key, typing.get_args(kind)[0], item, limits) for item in _items(value))
    if typing.get_origin(kind) is Literal:
        if value not in typing.get_args(kind):
            raise InputError(f"config.{key} is {value!r}, but must be one of {', '.join(typing.get_args(kind))}")
        return value
    if kind is bool:
        if str(value).lower() not in _BOOLEANS:
            raise InputError(f"config.{key} is {value!r}, but must be true or false")
        return _BOOLEANS[str(value).lower()]
    if kind is str:
        return str(value)
    return _number(key, kind, value, limits.get("least", -math.inf), limits.get("below", math.inf))


def _number(key: str, kind: type, value: Any, least: float, below: float) -> int | float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise InputError(f"config.{key} is {value!r}, but must be a {'whole ' * (kind is int)}number")
    below = _LARGEST_INT + 1 if kind is int and below == math.inf else below
    if number < least:
        raise InputError(f"config.{key} is {value}, but must be at least {least}")
    if number >= below:
        raise InputError(f"config.{key} is {value}, but must be below {below}")
    return kind(number)


def _items(value: Any) -> list[Any]:
    """A sequence, one value, `a,b`, or a Python literal such as `("a,b", "c")`."""
    if isinstance(value, str):
        text = value.strip()
        if text[:1] + text[-1:] in ("()", "[]"):
            try:
                value = ast.literal_eval(text)
            except (ValueError, SyntaxError):
                return _items(text[1:-1])
        else:
            return [item.strip() for item in text.split(",") if item.strip()]
    return list(value) if isinstance(value, list | tuple) else [value]
