"""Typed, bounded config fields, and the conversion of plain values to them."""

import ast
import contextlib
import dataclasses
import difflib
import math
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar

import msgspec

from maze_jax.errors import InputError

T = TypeVar("T")

# These limits are far beyond any use. They stop a typing error before it is traced or allocated.
MAX_WIDTH = 2**16
MAX_LAYERS = 2**10
MAX_ROWS = 2**24
_INT32_END = 2**31

# What other libraries call our keys.
_OTHER_NAMES = {
    "width": "d_model dim hidden hidden_dim hidden_size n_embd embed_dim features channels",
    "layers": "n_layer n_layers num_layers num_hidden_layers depth",
    "heads": "n_head n_heads nhead num_heads num_attention_heads",
    "mlp_factor": "mlp_ratio d_ff",
    "context_length": "block_size seq_len max_length max_len",
    "learning_rate": "lr",
    "weight_decay": "wd",
    "clip_norm": "grad_clip max_grad_norm",
    "steps": "epochs num_epochs max_steps num_steps num_train_steps iterations",
    "batch_size": "bs batch",
}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "a text"}


def bounded(default: T, least: float, below: float = math.inf) -> T:
    """Declares a field that holds a number, or a tuple of numbers, with `least <= value < below`."""
    return dataclasses.field(default=default, metadata={"least": least, "below": below})


def build(schema: type[T], values: Mapping[str, object], prefix: str = "") -> T:
    """Makes a dataclass from nested values, which may be text from the command line.

    A group whose class depends on its values, as a model's does on its name, has a class method `from_values`.
    """
    fields = {field.name: field for field in dataclasses.fields(schema)}  # type: ignore[arg-type]
    types = typing.get_type_hints(schema)
    converted = {}
    # msgspec could convert the whole tree at once, but its errors would not show the value or suggest a key.
    for name, value in values.items():
        key = prefix + name
        if name not in fields:
            raise unknown_key(key, [prefix + known for known in fields])
        kind = types[name]
        if not dataclasses.is_dataclass(kind):
            metadata = fields[name].metadata  # That of a user's field may hold anything.
            bounds = metadata.get("least", -math.inf), metadata.get("below", math.inf)
            converted[name] = convert(f"config.{key}", kind, value, *bounds)
        elif not isinstance(value, Mapping):
            raise InputError(f"config.{key} is a group of keys, not a value")
        elif hasattr(kind, "from_values"):
            converted[name] = kind.from_values(value, f"{key}.")
        else:
            converted[name] = build(kind, value, f"{key}.")  # type: ignore[arg-type]
    return schema(**converted)


def convert(subject: str, kind: Any, value: Any, least: float = -math.inf, below: float = math.inf) -> Any:
    """Converts a value, or its text, to a type, and checks its bounds. `subject` names the value in an error."""
    if kind is object:
        return storable(subject, value)
    if typing.get_origin(kind) is dict:
        if not isinstance(value, Mapping):
            raise InputError(f"{subject} is a group of keys, not a value")
        return {name: storable(f"{subject}.{name}", item) for name, item in value.items()}
    if isinstance(value, bool) and bool not in (kind, *typing.get_args(kind)):
        raise InputError(f"{subject} is not true or false: give it a value")

    try:
        converted = msgspec.convert(_normalise(value, kind), kind, strict=False)
    except msgspec.ValidationError:
        raise InputError(f"{subject} is {value!r}, but {_requirement(kind)}") from None
    for item in converted if isinstance(converted, tuple) else [converted]:
        if isinstance(item, int | float):
            _check_bounds(subject, item, least, below)
    return converted


def storable(subject: str, value: object) -> object:
    """Returns a value whose type is not known yet, with its lists as tuples. JSON must be able to store it."""
    if isinstance(value, list | tuple):
        return tuple(storable(subject, item) for item in value)
    if not isinstance(value, int | float | str | None):
        raise InputError(f"{subject} is {value!r}, but must be a number, a text, a boolean, None or a list")
    return value


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    """Returns the error for a key that does not exist. It suggests a similar key, if possible of the same group."""
    group, _, name = key.lower().replace("-", "_").rpartition(".")
    # Keys of the same group come last, and so replace their namesakes in other groups.
    candidates = sorted(known, key=lambda other: other.rpartition(".")[0] == group)
    by_name = {other.rpartition(".")[2]: other for other in candidates}
    synonyms = [ours for ours, others in _OTHER_NAMES.items() if name in others.split() and ours in by_name]
    close = synonyms or difflib.get_close_matches(name, list(by_name), n=1, cutoff=0.7)
    hint = f"; did you mean config.{by_name[close[0]]}?" if close else ""
    return InputError(f"config.{key} is not a config key{hint}")


def flatten(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yields nested values as pairs of a dotted key and a value."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def defaults_of(config: Any, prefix: str = "") -> dict[str, object]:
    """Returns the default of each dotted key of a config, including the keys of the model that it names."""
    defaults: dict[str, object] = {}
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            defaults |= defaults_of(value, f"{prefix}{field.name}.")
        elif field.default is not dataclasses.MISSING:
            defaults[prefix + field.name] = field.default
    return defaults


def same(value: object, default: object) -> bool:
    """Returns whether a value equals a default, in whichever way a list is written."""
    if isinstance(default, tuple):
        return _items(value) == list(default)
    return value == default


def _normalise(value: Any, kind: Any) -> object:
    """Rewrites what people type and msgspec does not read: `None`, `yes`, `.5`, `a,b`, paths and NumPy's numbers."""
    members = typing.get_args(kind)
    is_none = value is None or (isinstance(value, str) and value.strip() == "None")
    if type(None) in members:
        return None if is_none else _normalise(value, _without_none(kind))
    if typing.get_origin(kind) is tuple:
        return [] if is_none else [_normalise(item, members[0]) for item in _items(value)]
    if kind is str:
        return "" if is_none else str(value)
    if kind is bool:
        text = str(value).lower()
        return {"yes": True, "no": False}.get(text, text)
    if kind in (int, float) and not isinstance(value, int):
        with contextlib.suppress(TypeError, ValueError):
            return float(value)
    return value


def _items(value: object) -> list[object]:
    """Returns the items of a sequence, of one value, of `a,b`, or of a Python literal such as `("a,b", "c")`."""
    if isinstance(value, str):
        text = value.strip()
        if text[:1] + text[-1:] not in ("()", "[]"):
            return [item.strip() for item in text.split(",") if item.strip()]
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            return _items(text[1:-1])
    return list(value) if isinstance(value, list | tuple) else [value]


def _without_none(kind: Any) -> Any:
    return next(member for member in typing.get_args(kind) if member is not type(None))


def _requirement(kind: Any) -> str:
    """Returns what a type asks of a value, as the end of a sentence."""
    members = typing.get_args(kind)
    if type(None) in members:
        return _requirement(_without_none(kind))
    if typing.get_origin(kind) is tuple:
        return f"each item {_requirement(members[0])}"
    if typing.get_origin(kind) is Literal:
        return f"must be one of {', '.join(map(str, members))}"
    return f"must be {_TYPE_NAMES.get(kind, kind)}"


def _check_bounds(subject: str, number: int | float, least: float, below: float) -> None:
    if isinstance(number, float) and not math.isfinite(number):
        raise InputError(f"{subject} is {number}, but must be a number")
    if number < least:
        raise InputError(f"{subject} is {number}, but must be at least {least}")
    if isinstance(number, int):
        below = _INT32_END if below == math.inf else below
        if number >= below:
            raise InputError(f"{subject} is {number}, but must be at most {below - 1:,}")
    elif number >= below:
        raise InputError(f"{subject} is {number}, but must be below {below}")
