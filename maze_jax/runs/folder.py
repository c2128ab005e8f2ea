"""The folder that describes a run. docs/runs.md gives its format."""

import dataclasses
import importlib.metadata
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from absl import logging
from etils import epath

from maze_jax.aliases import Json
from maze_jax.config.loading import freeze
from maze_jax.config.resuming import differences, without_newer_keys
from maze_jax.config.schema import Config
from maze_jax.errors import InputError, about
from maze_jax.io.guard import declare_output
from maze_jax.io.storage import is_remote, named_in, read_versioned, write_json, write_whole
from maze_jax.devices import cluster
from maze_jax.runs import ownership
from maze_jax.runs.checkpoints import Checkpoints
from maze_jax.runs.inputs import RunInputs
from maze_jax.version import __version__

FORMAT_VERSION = 1
_ASSETS = "model_files"
_FILES = ("run.json", "metrics.jsonl", "samples.jsonl", "result.json")
_WORK = ("checkpoints", "first", "frozen", "metrics.jsonl", "samples.jsonl", "result.json", "tensorboard")
ENTRIES = {_ASSETS, *_FILES, *_WORK}
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


class RunFolder:
    def __init__(self, path: epath.PathLike) -> None:
        self.path = epath.Path(path).expanduser()
        self._description, self._result = self.path / "run.json", self.path / "result.json"

    def exists(self) -> bool:
        return self._description.exists()

    def description(self) -> Json:
        if not self.exists():
            raise InputError(f"{self.path} is not a run folder: it has no run.json")
        description = read_versioned(self._description, FORMAT_VERSION)
        for key, kind in (("config", dict), ("facts", dict), ("assets", list)):
            if not isinstance(description.setdefault(key, kind()), kind):
                raise InputError(f"{self._description} is damaged: its {key!r} is not a JSON {kind.__name__}")
        return description

    def config(self) -> Config:
        values = self.description()["config"]
        with about(self._description):
            return freeze(values)

    def provenance(self) -> Json:
        return self.description()["facts"]

    def assets(self) -> dict[str, bytes]:
        with about(self._description):
            files = [
                named_in(self.path / _ASSETS, name) for name in (self.description()["assets"] if self.exists() else [])
            ]
        self._check_inside(files)
        try:
            return {file.name: file.read_bytes() for file in files}
        except OSError as error:
            raise InputError(f"{self.path} is damaged: {error}") from None

    def saved_steps(self) -> list[int]:
        return Checkpoints(self.path).steps()

    def holds_work(self) -> bool:
        """A run that ended before its first checkpoint has nothing to keep, and any other may take its folder."""
        return self.exists() and bool(self.result() or self.saved_steps())

    def check_code(self, *, trust_code: bool = False) -> None:
        """Refuses a run that names code, unless this user trained it here with that code, or trusts it."""
        names = self.config().user_code(self.assets())
        if not names:
            return
        doubt = cluster.on_leader(lambda: ownership.doubt(self.path, self.description().get("id"), names))
        if not doubt:
            return
        code = ", ".join(map(ownership.describe, names))
        if not (trust_code or ownership.is_code_trusted()):
            raise InputError(
                f"{self.path} would run the code of {code}, but {doubt}. "
                "Read the code and, if you trust it, add --trust_code (in Python, trust_code=True)"
            )
        logging.warning("Running the code of %s.", code)

    def inputs(self) -> RunInputs:
        began_in = str(self.description().get("began_in", ""))
        return RunInputs.of(self.config(), self.provenance(), self.assets(), began_in)

    def declare_outputs(self) -> None:
        """Declares those of the files that training writes which could be taken for records."""
        for name in ("metrics.jsonl", "samples.jsonl"):
            declare_output(self.path / name)

    def check_usable(self, config: Config, provenance: Json | None = None) -> None:
        """Refuses a folder that holds anything but this run, or an earlier part of it."""
        if not self.exists():
            if taken := next((name for name in (*_WORK, _ASSETS) if (self.path / name).exists()), None):
                raise InputError(f"{self.path} has a {taken} that is not from a run of ours. Choose another --workdir")
            return
        stored = self.provenance()
        self._check_inside([self.path / name for name in (*_FILES, ".lock")])
        if "imported_from" in stored:
            raise InputError(f"{self.path} holds an imported model, which cannot be trained further")
        if not self.holds_work():
            return
        earlier = self.config()
        # A finished run's steps stay good while an extension is unfinished.
        steps = config.steps if self.finished(config) else max(earlier.steps, *self.saved_steps(), 0)
        if changes := differences(dataclasses.replace(earlier, steps=steps), config):
            raise InputError(
                f"{self.path} holds a run with another config: {'; '.join(changes)}. Choose another --workdir"
            )
        if provenance is not None and stored.get("data_digest") != provenance.get("data_digest"):
            raise InputError(
                f"{self.path} holds a run on other data: its files or the generator changed. Choose another --workdir"
            )
        if provenance is not None and "held_out" in stored and digest_of_tests(stored) != digest_of_tests(provenance):
            raise InputError(
                f"{self.path} holds a run on other data: its test files changed. Score them with `eval --data`, "
                "or choose another --workdir"
            )

    def begin(self, config: Config, provenance: Json, assets: Mapping[str, bytes] | None = None) -> None:
        versions = {"maze-jax": __version__} | {name: importlib.metadata.version(name) for name in _LIBRARIES}
        assets = assets or {}
        self._check_inside(self.path / _ASSETS / name for name in assets)
        description: Json = {"config": dataclasses.asdict(config), "facts": provenance, "versions": versions}
        description = {"format_version": FORMAT_VERSION, **description}
        inputs = RunInputs.of(config, provenance, assets, "")
        if inputs.data or inputs.models:
            description["began_in"] = str(Path.cwd())
        if self.holds_work():
            earlier = self.description()
            description["config"] = without_newer_keys(description["config"], earlier["config"])
            if "began_in" in earlier:
                description["began_in"] = earlier["began_in"]
        if not self.exists():  # First, so that a job that dies here leaves a folder that is known to be ours.
            write_json(self._description, description)
        for name, content in assets.items():
            write_whole(self.path / _ASSETS / name, content)
        description["assets"] = sorted(assets)
        if names := config.user_code(assets):
            description["id"] = ownership.claim(self.path, names)
        write_json(self._description, description)

    def result(self) -> Json | None:
        """The final scores, once the run has finished. While it is extended, they are those of its earlier end."""
        try:
            result = json.loads(self._result.read_text())
        except (FileNotFoundError, ValueError):
            return None
        return result if isinstance(result, dict) and isinstance(result.get("steps"), int) else None

    def current_result(self) -> Json | None:
        """The result, unless an extension has saved newer weights."""
        result = self.result()
        is_extended = result and result["steps"] < self.config().steps
        return None if is_extended and result and self.saved_steps()[:1] != [result["steps"]] else result

    def finished(self, config: Config) -> bool:
        return (self.result() or {}).get("steps") == config.steps

    def metrics(self) -> list[Json]:
        return self._lines(self.path / "metrics.jsonl")

    def samples(self) -> list[Json]:
        return self._lines(self.path / "samples.jsonl")

    def _lines(self, file: epath.Path) -> list[Json]:
        try:
            return [dict(json.loads(line)) for line in file.read_text().splitlines()] if file.exists() else []
        except (ValueError, TypeError) as error:
            raise InputError(f"{file} is damaged: {error}") from None

    def finish(self, result: Mapping[str, object]) -> None:
        write_json(self._result, result)

    def _check_inside(self, files: Iterable[epath.Path]) -> None:
        """Through a link, somebody else's run could have us copy or replace any file."""
        for file in () if is_remote(self.path) else files:
            if not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(self.path)):
                raise InputError(f"{file} is a link that leads out of the run folder; put the file itself there")


def digest_of_tests(provenance: Json) -> str | None:
    try:
        return provenance["held_out"]["test"]["digest"]
    except (KeyError, TypeError):
        return None
