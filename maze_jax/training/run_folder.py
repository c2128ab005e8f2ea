"""The folder that describes a run. docs/runs.md gives its format."""

import dataclasses
import importlib.metadata
import json
from collections.abc import Mapping
from typing import Any

from etils import epath

import maze_jax
from maze_jax.config.loading import freeze
from maze_jax.config.resuming import differences
from maze_jax.config.schema import Config
from maze_jax.errors import InputError
from maze_jax.formats.storage import read_versioned, write_json, write_whole

FORMAT_VERSION = 1
_ASSETS = "model_files"
_ENTRIES = ("checkpoints", "frozen", "metrics.jsonl", "result.json", "tensorboard")
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


class RunFolder:
    def __init__(self, path: epath.PathLike) -> None:
        self.path = epath.Path(path).expanduser()
        self._description, self._result = self.path / "run.json", self.path / "result.json"

    def exists(self) -> bool:
        return self._description.exists()

    def description(self) -> dict[str, Any]:
        if not self.exists():
            raise InputError(f"{self.path} is not a run folder: it has no run.json")
        return read_versioned(self._description, FORMAT_VERSION)

    def config(self) -> Config:
        return freeze(self.description().get("config", {}))

    def assets(self) -> dict[str, bytes]:
        names = self.description().get("assets", []) if self.exists() else []
        try:
            return {name: (self.path / _ASSETS / name).read_bytes() for name in names}
        except OSError as error:
            raise InputError(f"{self.path} is damaged: {error}") from None

    def check_usable(self, config: Config, facts: dict[str, Any] | None = None) -> None:
        """Refuses a folder that holds anything but this run, or an earlier part of it."""
        if not self.exists():
            if taken := next((name for name in _ENTRIES if (self.path / name).exists()), None):
                raise InputError(f"{self.path} has a {taken} that is not from a run of ours. Choose another --workdir")
            return
        stored = self.description().get("facts", {})
        if "imported_from" in stored:
            raise InputError(f"{self.path} holds an imported model, which cannot be trained further")
        if changes := differences(self.config(), config):
            raise InputError(
                f"{self.path} holds a run with another config: {'; '.join(changes)}. Choose another --workdir"
            )
        if facts is not None and stored.get("data_digest") != facts.get("data_digest"):
            raise InputError(
                f"{self.path} holds a run on other data: its files or the generator changed. Choose another --workdir"
            )

    def begin(self, config: Config, facts: dict[str, Any], assets: Mapping[str, bytes] | None = None) -> None:
        versions = {"maze-jax": maze_jax.__version__} | {name: importlib.metadata.version(name) for name in _LIBRARIES}
        self._result.unlink(missing_ok=True)
        for name, content in (assets or {}).items():
            write_whole(self.path / _ASSETS / name, content)
        description: dict[str, Any] = {"config": dataclasses.asdict(config), "facts": facts, "versions": versions}
        description |= {"assets": sorted(assets or {})}
        write_json(self._description, {"format_version": FORMAT_VERSION, **description})

    def result(self) -> dict[str, Any] | None:
        """The final scores, once the run has finished."""
        try:
            return json.loads(self._result.read_text())
        except (FileNotFoundError, ValueError):
            return None

    def finished(self, config: Config) -> bool:
        return (self.result() or {}).get("steps") == config.steps

    def metrics(self) -> list[dict[str, Any]]:
        """The lines of the log."""
        file = self.path / "metrics.jsonl"
        try:
            return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []
        except ValueError as error:
            raise InputError(f"{file} is damaged: {error}") from None

    def finish(self, result: dict[str, Any]) -> None:
        write_json(self._result, result)
