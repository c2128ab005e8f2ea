"""From a config file and overrides to a checked `Config`."""

import dataclasses
import difflib
import os
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from maze_jax.config import fields
from maze_jax.config.alphamaze import AlphaMazeConfig, GrpoConfig
from maze_jax.config.schema import Config
from maze_jax.config.world import WorldConfig
from maze_jax.errors import InputError

SCHEMAS: dict[str, type[Config]] = {
    "per_step": WorldConfig,
    "seq": WorldConfig,
    "text": WorldConfig,
    "alphamaze_sft": AlphaMazeConfig,
    "alphamaze_grpo": GrpoConfig,
}

_PACKAGE = Path(__file__).resolve().parents[1]
# In a wheel, or else in a checkout.
_BUNDLED = _PACKAGE / "bundled_configs" if (_PACKAGE / "bundled_configs").is_dir() else _PACKAGE.parent / "configs"
# A checkout's folder may hold the user's configs too, which `--help` must not run.
_SHIPPED = ("alphamaze_grpo", "alphamaze_sft", "compare", "laptop", "paper", "per_step", "seq", "text")
_NOT_PYTHON = (".toml", ".yaml", ".yml", ".json", ".ini", ".gin")


def new_config(task: str, *changes: Mapping[str, Any]) -> ConfigDict:
    """A locked ConfigDict of a task's defaults, with each mapping of dotted keys applied in turn."""
    config = ConfigDict(dataclasses.asdict(_schema(task)(task=task)), type_safe=False).lock()
    for change in changes:
        _apply(config, change)
    return config


def choose_preset(presets: Mapping[str, Any], name: str) -> Any:
    if name not in presets:
        close = difflib.get_close_matches(str(name), list(presets), n=1)
        problem = f"there is no preset {name!r}" if name else "this config needs a preset, as FILE:PRESET"
        hint = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"{problem}.{hint} The presets are: {', '.join(filter(None, presets))}")
    return presets[name]


def load_config(spec: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """Loads `FILE[:preset]`, and applies overrides such as `{"model.width": 64}`."""
    values = _file_values(spec)
    name = values["name"]
    _apply(values, {} if overrides is None else overrides)
    config = freeze(values.to_dict())
    return config if config.name else dataclasses.replace(config, name=name)


def chosen_keys(spec: str, overrides: Mapping[str, Any]) -> list[str]:
    """The keys that the user set: the overrides, and what a file of their own changes from the defaults."""
    path = _split(spec)[0].resolve()
    if path.parent == _BUNDLED and path.stem in _SHIPPED:
        return list(overrides)
    values = _file_values(spec)
    defaults = _defaults(values["task"])
    own = [key for key, value in fields.flatten(values.to_dict()) if not fields.same(value, defaults.get(key))]
    return list(dict.fromkeys([*overrides, *own]))


def _split(spec: str) -> tuple[Path, str]:
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f"a config is named as FILE[:preset], not by a value of type {type(spec).__name__}")
    file, separator, preset = str(spec).rpartition(".py:")
    return (find_config(file + ".py"), preset) if separator else (find_config(str(spec)), "")


def _file_values(spec: str) -> ConfigDict:
    path, preset = _split(spec)
    if path.suffix.lower() in _NOT_PYTHON:
        raise InputError(
            f"{path} is {path.suffix[1:].upper()}, but a config is a Python file that defines get_config()"
        )
    try:
        get_config = runpy.run_path(str(path))["get_config"]
        config = get_config(preset) if preset else get_config()
        values = ConfigDict(config.to_dict(), type_safe=False)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        raise InputError(f"{path} must define get_config() to return a ConfigDict, but: {error!r}") from None
    values["name"] = values.get("name") or "-".join(filter(None, [path.stem, preset]))
    return values


def freeze(values: Mapping[str, Any]) -> Config:
    """Checks nested values against their task's schema. A missing key takes its default."""
    config = fields.build(_schema(values.get("task", "")), values)
    config.check()
    return config


def _schema(task: str) -> type[Config]:
    if not isinstance(task, str) or task not in SCHEMAS:
        raise InputError(f"config.task is {task!r}, but must be one of {', '.join(SCHEMAS)}")
    return SCHEMAS[task]


def _defaults(task: str) -> dict[str, Any]:
    return dict(fields.flatten(dataclasses.asdict(_schema(task)())))


def _apply(config: ConfigDict, changes: Mapping[str, Any]) -> None:
    if not hasattr(changes, "items"):
        raise InputError(f"changes to a config map keys to values, but these are of type {type(changes).__name__}")
    defaults = _defaults(config.get("task", ""))
    for key, value in changes.items():
        if key not in defaults:
            raise fields.unknown_key(str(key), defaults)
        group, _, name = key.rpartition(".")
        if group and group not in config:
            config[group] = ConfigDict(type_safe=False)
        with config.ignore_type():
            (config[group] if group else config)[name] = value


def bundled_presets() -> dict[str, list[str]]:
    """For each config that ships with the package. The default's name is empty."""
    return {f"configs/{name}.py": list(runpy.run_path(str(_BUNDLED / f"{name}.py"))["PRESETS"]) for name in _SHIPPED}


def find_config(file: str) -> Path:
    """The file itself or, for `configs/NAME.py`, the one that ships with the package."""
    path = Path(file).expanduser()
    candidates = [path]
    if path.parent == Path("configs"):
        candidates.append(_BUNDLED / path.name)
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise InputError(f"{file}: no such config file")
