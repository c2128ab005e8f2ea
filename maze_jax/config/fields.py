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
# Far beyond any use. They stop a slip of the finger before it is traced or allocated.
WIDEST, MAX_LAYERS, MAX_ROWS = 2**16, 2**10, 2**24
_LARGEST_INT = 2**31 - 1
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
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def bounded(default: T, least: float, below: float = math.inf) -> T:
    """A number, or a tuple of numbers, with `least <= value < below`."""
    return dataclasses.field(default=default, metadata={"least": least, "below": below})


def build(schema: type[T], values: Mapping[str, object], prefix: str = "") -> T:
    """Makes a dataclass from nested values, which may be text from the command line."""
    fields = {field.name: field for field in dataclasses.fields(schema)}  # type: ignore[arg-type]
    types, converted = typing.get_type_hints(schema), {}
    for name, value in values.items():
        key = prefix + name
        if name not in fields:
            raise unknown_key(key, [prefix + known for known in fields])
        if dataclasses.is_dataclass(types[name]):
            if not isinstance(value, Mapping):
                raise InputError(f"config.{key} is a group of keys, not a value")
            converted[name] = build(types[name], value, key + ".")
        else:
            converted[name] = convert(f"config.{key}", types[name], value, **fields[name].metadata)
    return schema(**converted)


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    """Suggests a key by its last part, and prefers one of the same group."""
    group, _, name = key.lower().replace("-", "_").rpartition(".")
    candidates = sorted(known, key=lambda other: other.rpartition(".")[0] == group)
    by_name = {other.rpartition(".")[2]: other for other in candidates}
    usual = [ours for ours, others in _OTHER_NAMES.items() if name in others.split() and ours in by_name]
    close = usual or difflib.get_close_matches(name, list(by_name), n=1, cutoff=0.7)
    hint = f"; did you mean config.{by_name[close[0]]}?" if close else ""
    return InputError(f"config.{key} is not a config key{hint}")


def flatten(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Nested values as (dotted key, value)."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def same(value: object, default: object) -> bool:
    return _items(value) == list(default) if isinstance(default, tuple) else value == default


def convert(subject: str, kind: Any, value: Any, least: float = -math.inf, below: float = math.inf) -> Any:
    """A value, or its text, as one of a type. `subject` names it in a refusal."""
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    is_none = value is None or (isinstance(value, str) and value.strip() == "None")
    if type(None) in members:
        return None if is_none else convert(subject, members[members[0] is type(None)], value, least, below)
    if isinstance(value, bool) and kind is not bool:
        raise InputError(f"{subject} is not true or false: give it a value")
    if is_none and (kind is str or origin is tuple):
        value = ""
    if origin is tuple:
        return tuple(convert(subject, members[0], item, least, below) for item in _items(value))
    if origin is dict:
        return _options(subject, value)
    if origin is Literal:
        if not (chosen := [member for member in members if str(member) == str(value)]):
            raise InputError(f"{subject} is {value!r}, but must be one of {', '.join(map(str, members))}")
        return chosen[0]
    if kind is bool:
        if str(value).lower() not in _BOOLEANS:
            raise InputError(f"{subject} is {value!r}, but must be true or false")
        return _BOOLEANS[str(value).lower()]
    return str(value) if kind is str else _number(subject, kind, value, least, below)


def _options(subject: str, values: object) -> dict[str, object]:
    """Values that JSON stores. Their types are for the model to check."""

    def plain(name: str, value: object) -> object:
        if isinstance(value, list | tuple):
            return tuple(plain(name, item) for item in value)
        if not isinstance(value, int | float | str | None):
            raise InputError(f"{subject}.{name} is {value!r}, but must be a number, a text, a boolean, None or a list")
        return value

    if not isinstance(values, Mapping):
        raise InputError(f"{subject} is a group of keys, not a value")
    return {name: plain(name, value) for name, value in values.items()}


def _number(subject: str, kind: type, value: Any, least: float, below: float) -> int | float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise InputError(f"{subject} is {value!r}, but must be a {'whole ' * (kind is int)}number")
    below = _LARGEST_INT + 1 if kind is int and below == math.inf else below
    if number < least:
        raise InputError(f"{subject} is {value}, but must be at least {least}")
    if number >= below:
        bound = f"at most {below - 1:,}" if kind is int else f"below {below}"
        raise InputError(f"{subject} is {value}, but must be {bound}")
    return kind(number)


def _items(value: object) -> list[object]:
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
