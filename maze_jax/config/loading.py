"""From a config file and overrides to a checked `Config`."""

import contextlib
import dataclasses
import difflib
import functools
import inspect
import os
import pkgutil
import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from ml_collections import ConfigDict

from maze_jax.aliases import Json
from maze_jax.config import fields
from maze_jax.config.models import ModelConfig
from maze_jax.config.reference import Experiment
from maze_jax.config.registry import TASKS
from maze_jax.config.schema import Config
from maze_jax.errors import InputError, about
from maze_jax.io.guard import check_input

T = TypeVar("T")
Overrides = Mapping[str, object]

_PACKAGE = Path(__file__).resolve().parents[1]
# In a wheel, or else in a checkout.
_BUNDLED = _PACKAGE / "bundled_configs" if (_PACKAGE / "bundled_configs").is_dir() else _PACKAGE.parent / "configs"
# A checkout's folder may hold the user's configs too, which `--help` must not run.
_SHIPPED = (
    "alphamaze_grpo",
    "alphamaze_sft",
    "compare",
    "explorer",
    "laptop",
    "lm_memory",
    "paper",
    "per_step",
    "seq",
    "sokoban",
    "switches",
    "text",
)
_OTHER_LANGUAGES = (".yaml", ".yml", ".json", ".ini", ".gin")


@dataclasses.dataclass(frozen=True, eq=False)
class ConfigFile:
    """A config file that has been executed. It is the user's program, so a command executes it only once.

    Attributes:
        contents: the names that a Python file defines, or the experiment in a TOML file.
        former: what an earlier version of the preset had instead, if this stands for that version.
    """

    path: Path
    preset: str
    contents: Json | Experiment
    former: Overrides = dataclasses.field(default_factory=dict)

    def with_preset(self, preset: str) -> "ConfigFile":
        if preset and isinstance(self.contents, Experiment):
            raise InputError(f"{self.path} is a TOML file, which has no presets")
        return dataclasses.replace(self, preset=preset)

    def former_versions(self) -> list["ConfigFile"]:
        """Returns the earlier versions of the preset that the file lists, under which a run may have begun."""
        listed = {} if isinstance(self.contents, Experiment) else self.contents.get("FORMER_PRESETS", {})
        with _blaming(self.path):
            return [dataclasses.replace(self, former=dict(former)) for former in listed.get(self.preset, ())]

    def load(self, overrides: Overrides | None = None) -> Config:
        """Returns the checked config, with the overrides applied."""
        overrides = {} if overrides is None else overrides
        values = self._values(overrides)
        name = values["name"]
        _apply(values, overrides)
        config = freeze(values.to_dict())
        return config if config.name else dataclasses.replace(config, name=name)

    def load_any_version(self, overrides: Overrides) -> Config:
        """Is `load`, unless the overrides suit only a former version. They may then still resume a run of it."""
        try:
            return self.load(overrides)
        except InputError:
            for former in self.former_versions():
                with contextlib.suppress(InputError):
                    return former.load(overrides)
            raise

    def chosen_keys(self, overrides: Overrides) -> list[str]:
        """Returns the keys that the user set: the overrides, and what a file of their own changes from the defaults."""
        path = self.path.resolve()
        if path.parent == _BUNDLED and path.stem in _SHIPPED:
            return list(overrides)
        values = self._values(overrides)
        defaults = _defaults(values["task"])
        changed = [key for key, value in fields.flatten(values.to_dict()) if not fields.same(value, defaults.get(key))]
        return list(dict.fromkeys([*overrides, *changed]))

    def foreign_keys(self) -> dict[str, str]:
        """Returns the keys of a TOML file that have no counterpart here, each with what to do instead."""
        return self.contents.ignored_keys() if isinstance(self.contents, Experiment) else {}

    def _values(self, overrides: Overrides) -> ConfigDict:
        """Returns a new copy of the file's values. Only the meaning of a TOML file depends on the overrides."""
        if isinstance(self.contents, Experiment):
            with about(self.path):
                settings = self.contents.settings(overrides)
                values = new_config(str(settings["task"]), settings)
        else:
            values = ConfigDict(self._returned, type_safe=False)
            _apply(values, self.former)
        values["name"] = values.get("name") or "-".join(filter(None, [self.path.stem, self.preset]))
        return values

    @functools.cached_property
    def _returned(self) -> Json:
        assert not isinstance(self.contents, Experiment)
        with _blaming(self.path):
            get_config = self.contents["get_config"]
            config = get_config(self.preset) if self.preset else get_config()
            return config.to_dict()


Spec = str | os.PathLike[str] | ConfigFile


def new_config(task: str, *changes: Overrides) -> ConfigDict:
    """Returns a task's defaults, for a config file to return. A mistyped key is an error.

    A world model's group holds only the keys that all models share, until you set one of a particular model.

    Args:
        task: `per_step`, `seq`, `text`, `alphamaze_sft`, `alphamaze_grpo`, `lm_memory`, `explorer`, `ppo` or
            `final_map`.
        *changes: mappings of dotted keys, such as `{"model.width": 64}`, applied in turn.
    """
    config = ConfigDict(dataclasses.asdict(_schema(task)(task=task)), type_safe=False).lock()
    for group in _model_groups(task):
        config[group].unlock()
    for change in changes:
        _apply(config, change)
    return config


def choose_preset(presets: Mapping[str, T], name: str) -> T:
    """A preset, or an error that lists them.

    Args:
        presets: by name. The default's name is empty.
        name: what follows the colon in `FILE:PRESET`.
    """
    if name not in presets:
        close = difflib.get_close_matches(str(name), list(presets), n=1)
        problem = f"there is no preset {name!r}" if name else "this config needs a preset, as FILE:PRESET"
        hint = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"{problem}.{hint} The presets are: {', '.join(filter(None, presets))}")
    return presets[name]


def load_config(spec: Spec, overrides: Overrides | None = None) -> Config:
    """A checked config.

    Args:
        spec: `FILE.py`, `FILE.py:PRESET`, or one of the reference implementation's TOML files.
        overrides: dotted keys with their values, such as `{"model.width": 64}`.
    """
    return read_config(spec).load(overrides)


def read_config(spec: Spec) -> ConfigFile:
    """Executes a config file, unless `spec` is the result of that already."""
    if isinstance(spec, ConfigFile):
        return spec
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f"a config is named as FILE[:preset], not by a value of type {type(spec).__name__}")
    file, separator, preset = str(spec).rpartition(".py:")
    if separator:
        path = find_config(file + ".py")
        return ConfigFile(path, preset, _run(path))
    path = find_config(str(spec))
    if path.suffix.lower() != ".toml":
        return ConfigFile(path, "", _run(path))
    with about(path):
        return ConfigFile(path, "", Experiment.read(path))


def presets(file: Spec) -> dict[str, str]:
    """Each preset of a config file, with a line about it. The default's name is empty.

    Args:
        file: a config with `PRESETS`. The lines are its `DESCRIPTIONS`, or else each preset's main settings.
    """
    source = read_config(file)
    path = source.path
    defined = {} if isinstance(source.contents, Experiment) else source.contents
    get_config = defined.get("get_config")
    if "PRESETS" not in defined and callable(get_config) and inspect.signature(get_config).parameters:
        raise InputError(f"{path} takes a preset, but has no dictionary PRESETS that lists them")

    def summary(name: str) -> str:
        config = source.with_preset(name).load()
        return f"{config.model_name} on {config.task}, {config.steps:,} steps of {config.batch_size:,}"

    return {name: defined.get("DESCRIPTIONS", {}).get(name) or summary(name) for name in defined.get("PRESETS", [""])}


def bundled_presets() -> dict[str, list[str]]:
    return {f"configs/{name}.py": list(presets(_BUNDLED / f"{name}.py")) for name in _SHIPPED}


def freeze(values: Json) -> Config:
    """Checks nested values against their task's schema. A missing key takes its default."""
    config = fields.build(_schema(values.get("task", "")), values)
    config.check()
    return config


def bundled_config(file: str) -> Path:
    """The `configs/NAME.py` that ships with the package, whatever the current folder holds."""
    return _BUNDLED / Path(file).name


def find_config(file: str) -> Path:
    """The file itself or, for `configs/NAME.py`, the one that ships with the package."""
    path = Path(file).expanduser()
    for candidate in [path, _BUNDLED / path.name] if path.parent == Path("configs") else [path]:
        if candidate.is_file():
            return candidate
    raise InputError(f"{file}: no such config file")


def _run(path: Path) -> Json:
    if path.suffix.lower() in _OTHER_LANGUAGES:
        raise InputError(
            f"{path} is {path.suffix[1:].upper()}, but a config is a Python file that defines get_config()"
        )
    check_input(path)
    with _blaming(path):
        return runpy.run_path(str(path))


@contextlib.contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """A config is the user's program, and may raise anything."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        raise InputError(f"{path} must define get_config() to return a ConfigDict, but: {error!r}") from None


def _schema(task: str) -> type[Config]:
    if not isinstance(task, str) or task not in TASKS:
        raise InputError(f"config.task is {task!r}, but must be one of {', '.join(TASKS)}")
    return pkgutil.resolve_name(TASKS[task].schema)


def _defaults(task: str) -> dict[str, object]:
    return dict(fields.flatten(dataclasses.asdict(_schema(task)())))


def _model_groups(task: str) -> list[str]:
    """Returns the groups that describe a world model. Which keys they take is not known until the model is named."""
    schema = _schema(task)
    return [name for name in ("model", "memory") if isinstance(getattr(schema, name, None), ModelConfig)]


def _apply(config: ConfigDict, changes: Overrides) -> None:
    if not hasattr(changes, "items"):
        raise InputError(f"changes to a config map keys to values, but these are of type {type(changes).__name__}")
    defaults = _defaults(config.get("task", ""))
    model_groups = _model_groups(config["task"])
    option_groups = [f"{group}.options" for group in model_groups]
    for key, value in changes.items():
        if key in option_groups and isinstance(value, Mapping):
            _apply(config, dict(fields.flatten(value, f"{key}.")))
            continue
        *groups, name = str(key).split(".")
        is_model_key = ".".join(groups) in model_groups + option_groups and name.isidentifier()
        if key not in defaults and not is_model_key:
            raise fields.unknown_key(str(key), defaults)
        target = config
        for group in groups:
            if group not in target:
                target[group] = ConfigDict(type_safe=False)
            target = target[group]
        with config.ignore_type():
            target[name] = value
