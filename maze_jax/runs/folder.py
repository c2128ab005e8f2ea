"""The folder that describes a run. docs/runs.md gives its format."""

import contextlib
import dataclasses
import importlib.metadata
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from etils import epath

from maze_jax.aliases import Json
from maze_jax.config.resuming import without_newer_keys
from maze_jax.config.schema import Config
from maze_jax.devices import cluster
from maze_jax.errors import InputError, about
from maze_jax.io import locks
from maze_jax.io.guard import declare_output
from maze_jax.io.storage import is_remote, named_in, read_versioned, write_json, write_whole
from maze_jax.runs import ownership
from maze_jax.runs.builtin import is_model_file
from maze_jax.runs.checkpoints import Checkpoints
from maze_jax.runs.inputs import RunInputs
from maze_jax.runs.logs import METRICS, SAMPLES, read_log
from maze_jax.runs.state import RunState, upgrade
from maze_jax.version import __version__

FORMAT_VERSION = 1
_ASSETS = "model_files"
_FILES = ("run.json", METRICS, SAMPLES, "result.json")
_WORK = ("checkpoints", "first", "frozen", METRICS, SAMPLES, "result.json", "tensorboard")
ENTRIES = {_ASSETS, *_FILES, *_WORK}
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


class RunFolder:
    """Reads and writes a run's files. To decide anything about the run, `read` it once and ask the `RunState`."""

    def __init__(self, path: epath.PathLike) -> None:
        self.path = epath.Path(path).expanduser()
        self._description = self.path / "run.json"
        self._result = self.path / "result.json"

    def exists(self) -> bool:
        return self._description.exists()

    def read(self) -> RunState:
        """Returns the state of the run, which must exist."""
        description = self.description()
        assets = self._read_assets(description["assets"])
        return RunState(self.path, description, assets, self.result(), Checkpoints(self.path).steps())

    def read_for_training(self) -> RunState:
        """Returns the state of the run or of a new folder, and refuses a folder that is not safe to write in."""
        if self.exists():
            self._check_inside(self.path / name for name in _FILES)
            return self.read()
        for name in (*_WORK, _ASSETS):
            if (self.path / name).exists():
                raise InputError(f"{self.path} has a {name} that is not from a run of ours. Choose another --workdir")
        return RunState(self.path)

    @contextlib.contextmanager
    def held(self) -> Iterator[RunState]:
        """Keeps other jobs out of the folder, and gives its state, which therefore stays true."""
        if is_model_file(self.path):
            raise InputError(f"{self.path} names a file or a built-in model, but a new run needs a folder as --workdir")
        with contextlib.ExitStack() as stack:
            self._check_inside([self.path / ".lock"])
            cluster.on_leader(lambda: stack.enter_context(locks.exclusive(self.path)))
            state = self.read_for_training()
            # A shared disk may show a host a stale folder, and hosts that took different paths would hang.
            result, saved_steps = cluster.on_leader(lambda: (state.result, state.saved_steps))
            state = dataclasses.replace(state, result=result, saved_steps=saved_steps)
            if state.holds_work and not state.description:
                raise InputError(f"{self.path} holds a run on process 0, but not here. All hosts need the same folder")
            yield state

    def begin(
        self,
        config: Config,
        provenance: Json,
        assets: Mapping[str, bytes] | None = None,
        *,
        earlier: RunState | None = None,
    ) -> RunState:
        """Writes the run's description and assets, and returns the new state. `earlier` is the state before."""
        earlier = earlier or self.read_for_training()
        assets = assets or {}
        description = cluster.on_leader(lambda: self._write_description(config, provenance, assets, earlier))
        return dataclasses.replace(earlier, description=upgrade(description), assets=assets)

    def finish(self, result: Mapping[str, object]) -> None:
        cluster.on_leader(lambda: write_json(self._result, result))

    def declare_outputs(self) -> None:
        """Declares those of the files that training writes which could be taken for records."""
        for name in (METRICS, SAMPLES):
            declare_output(self.path / name)

    # Each of the following reads only what it returns, which suits a report on many runs.

    def description(self) -> Json:
        if not self.exists():
            raise InputError(f"{self.path} is not a run folder: it has no run.json")
        description = read_versioned(self._description, FORMAT_VERSION)
        for key, kind in (("config", dict), ("facts", dict), ("assets", list)):
            if not isinstance(description.get(key, kind()), kind):
                raise InputError(f"{self._description} is damaged: its {key!r} is not a JSON {kind.__name__}")
        return upgrade(description)

    def config(self) -> Config:
        return RunState(self.path, self.description()).config

    def provenance(self) -> Json:
        return self.description()["facts"]

    def result(self) -> Json | None:
        """Returns the final scores, once the run has finished. While it is extended, they are of its earlier end."""
        try:
            result = json.loads(self._result.read_text())
        except (FileNotFoundError, ValueError):
            return None
        return result if isinstance(result, dict) and isinstance(result.get("steps"), int) else None

    def current_result(self) -> Json | None:
        """Returns the result, unless an extension has saved newer weights."""
        return RunState(self.path, self.description(), {}, self.result(), Checkpoints(self.path).steps()).current_result

    def metrics(self) -> list[Json]:
        return read_log(self.path / METRICS)

    def samples(self) -> list[Json]:
        return read_log(self.path / SAMPLES)

    def _read_assets(self, names: Iterable[object]) -> dict[str, bytes]:
        with about(self._description):
            files = [named_in(self.path / _ASSETS, name) for name in names]
        self._check_inside(files)
        try:
            return {file.name: file.read_bytes() for file in files}
        except OSError as error:
            raise InputError(f"{self.path} is damaged: {error}") from None

    def _write_description(
        self, config: Config, provenance: Json, assets: Mapping[str, bytes], earlier: RunState
    ) -> Json:
        self._check_inside(self.path / _ASSETS / name for name in assets)
        versions = {"maze-jax": __version__} | {name: importlib.metadata.version(name) for name in _LIBRARIES}
        description: Json = {
            "format_version": FORMAT_VERSION,
            "config": dataclasses.asdict(config),
            "facts": provenance,
            "versions": versions,
        }
        inputs = RunInputs.of(config, provenance, assets, "")
        if inputs.data or inputs.models:
            description["began_in"] = str(Path.cwd())
        if earlier.holds_work:
            description["config"] = without_newer_keys(description["config"], earlier.description["config"])
            if "began_in" in earlier.description:
                description["began_in"] = earlier.description["began_in"]

        # This comes first, so that a job that dies here leaves a folder that is known to be ours.
        if not earlier.description:
            write_json(self._description, description)
        for name, content in assets.items():
            write_whole(self.path / _ASSETS / name, content)
        description["assets"] = sorted(assets)
        code = config.user_code(assets)
        if code:
            description["id"] = ownership.claim(self.path, code)
        write_json(self._description, description)
        return description

    def _check_inside(self, files: Iterable[epath.Path]) -> None:
        """Refuses a link out of the folder, through which somebody else's run could have us copy or replace a file."""
        if is_remote(self.path):
            return
        for file in files:
            if not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(self.path)):
                raise InputError(f"{file} is a link that leads out of the run folder; put the file itself there")
