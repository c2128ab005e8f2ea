"""A trained model as one safetensors file, which is read as a run's folder is. docs/sharing.md gives its format."""

import dataclasses
import functools
import hashlib
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from etils import epath

from maze_jax.aliases import Json
from maze_jax.config.loading import freeze
from maze_jax.config.schema import Config
from maze_jax.errors import InputError, about
from maze_jax.io.guard import check_input
from maze_jax.io.storage import as_path, check_version, is_remote, write_whole
from maze_jax.runs import folder
from maze_jax.runs.builtin import builtin_file, is_builtin, is_model_file
from maze_jax.runs.checkpoints import Arrays
from maze_jax.runs.folder import RunFolder
from maze_jax.runs.state import RunState, upgrade

FORMAT_VERSION = 1
_METADATA_KEY = "maze_jax"
_ASSETS = "model_files"
_DAMAGE = (safetensors.SafetensorError, msgspec.MsgspecError, ValueError, KeyError, TypeError, RecursionError)


class RecordedScore(msgspec.Struct, frozen=True):
    """The `value` that a `command` prints with `--json`, under the key `metric`."""

    command: str
    metric: str
    value: float


class Card(msgspec.Struct, frozen=True):
    """The command that trained a built-in model, and what the model scored."""

    command: str
    scores: list[RecordedScore]

    def lines(self) -> list[str]:
        scores = (f"{score.metric} {score.value:.4g} by `{score.command}`" for score in self.scores)
        return [f"trained by `{self.command}`", *scores]


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """All that a file holds besides arrays.

    Attributes:
        run_format_version, config, facts, versions: as in a folder's `run.json`, whose migrations apply to them.
        step: where the weights are from.
        result: as in `result.json`, if its scores are those of these weights.
        log: the rows of `metrics.jsonl`.
    """

    run_format_version: int = folder.FORMAT_VERSION
    config: Json
    facts: Json
    versions: dict[str, str]
    step: int
    result: Json | None = None
    log: list[Json] = []
    card: Card | None = None


class Contents(NamedTuple):
    """`groups` are named groups of named arrays, as in a checkpoint. `assets` are the run's `model_files/`."""

    description: Description
    groups: Mapping[str, Arrays]
    assets: Mapping[str, bytes]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportedState(RunState):
    """The state of a run that is one file. It holds the weights too."""

    contents: Contents


class ModelFile:
    """An exported or built-in model, with the reading methods of a `RunFolder`. The file is read once."""

    def __init__(self, path: epath.Path) -> None:
        self.path = path
        self.file = epath.Path(builtin_file(str(path))) if is_builtin(path) else path

    @functools.cached_property
    def contents(self) -> Contents:
        check_input(self.file)
        if not self.exists():
            raise InputError(f"{self.path} does not exist")
        if not is_remote(self.file):
            return _read(Path(self.file), self.path)
        with tempfile.TemporaryDirectory() as scratch:  # safetensors maps a local file into memory.
            copy = Path(scratch, "model")
            self.file.copy(copy)
            return _read(copy, self.path)

    def exists(self) -> bool:
        return self.file.exists()

    def read(self) -> RunState:
        return self._state

    def description(self) -> Json:
        return self._state.description

    def config(self) -> Config:
        return self._state.config

    def provenance(self) -> Json:
        return self._state.provenance

    def result(self) -> Json | None:
        return self._state.result

    def current_result(self) -> Json | None:
        return self._state.current_result

    def metrics(self) -> list[Json]:
        return self.contents.description.log

    def samples(self) -> list[Json]:
        return []

    @functools.cached_property
    def _state(self) -> RunState:
        stored = self.contents.description
        check_version(self.path, stored.run_format_version, folder.FORMAT_VERSION)
        if stored.result is not None and not isinstance(stored.result.get("steps"), int):
            raise InputError(f"{self.path} is damaged: its result has no steps")
        # It has no `id`, so the code that a file names is never taken for this user's own choice.
        run = {"format_version": stored.run_format_version, "config": stored.config, "facts": stored.facts}
        with about(self.path):
            description = upgrade(run | {"versions": stored.versions})
            freeze(description["config"])  # Here a fault is refused under the file's name, and not a `run.json`'s.
        assets = self.contents.assets
        return ExportedState(self.path, description, assets, stored.result, [stored.step], contents=self.contents)


RunStore = RunFolder | ModelFile


def find_run(name: object) -> RunStore:
    """Returns the folder, the file or the built-in model that the name stands for. It reads none of them."""
    path = as_path("the run's folder", name)
    return ModelFile(path) if is_model_file(path) else RunFolder(path)


def write_model(path: epath.Path, contents: Contents) -> None:
    """Writes the file whole or not at all. The same contents give the same bytes."""
    assets = {name: np.frombuffer(content, np.uint8) for name, content in contents.assets.items()}
    arrays: Arrays = {}
    for group, members in {**contents.groups, _ASSETS: assets}.items():
        arrays |= {f"{group}/{name}": np.asarray(array, order="C") for name, array in members.items()}
    # Through JSON and back, so that the checksum is of what a reader will see.
    described = json.loads(json.dumps(msgspec.to_builtins(contents.description)))
    header = {"format_version": FORMAT_VERSION, "sha256": _checksum(described, arrays), "description": described}
    write_whole(path, safetensors.numpy.save(arrays, {_METADATA_KEY: json.dumps(header)}))


def _read(file: Path, name: epath.Path) -> Contents:
    """Reads a local file, and refuses it under `name` unless it is whole."""
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            metadata = opened.metadata() or {}
            if _METADATA_KEY not in metadata:
                raise InputError(
                    f"{name} is a safetensors file, but not a model that maze-jax exported. "
                    "A checkpoint of the reference implementation needs `maze-jax import`"
                )
            header = json.loads(metadata[_METADATA_KEY])
            check_version(name, header["format_version"], FORMAT_VERSION)
            arrays = {key: opened.get_tensor(key) for key in opened.offset_keys()}
        if header["sha256"] != _checksum(header["description"], arrays):
            raise InputError(f"{name} is damaged: its contents do not match its checksum")
        description = msgspec.convert(header["description"], Description)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {name}: {error}") from None
    except _DAMAGE as error:
        raise InputError(f"{name} is neither a run folder nor an exported model, or it is damaged: {error}") from None

    groups: dict[str, Arrays] = {}
    for key, array in arrays.items():
        group, _, member = key.partition("/")
        groups.setdefault(group, {})[member] = array
    assets = {member: array.tobytes() for member, array in groups.pop(_ASSETS, {}).items()}
    return Contents(description, groups, assets)


def _checksum(description: object, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
