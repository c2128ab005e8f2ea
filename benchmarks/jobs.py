"""Running a job in a fresh process, which gives it its own peak memory, its own backend and no cached program."""

import contextlib
import dataclasses
import importlib
import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.timing import TURNS, Result, Unavailable

ROOT = Path(__file__).resolve().parents[1]
MAXRSS_MEGABYTES = 2**-20 if sys.platform == "darwin" else 2**-10


@dataclasses.dataclass(frozen=True)
class Job:
    """A call of `module:function` in a checkout's `benchmarks`, with more environment `variables`."""

    name: str
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    python: str = sys.executable
    variables: Mapping[str, str] = dataclasses.field(default_factory=dict)
    root: Path = ROOT


def run_job(name: str, variables: Mapping[str, str] | None = None, **arguments: Any) -> Result:
    return run_in_turns([Job(name, arguments, variables=variables or {})])[0]


def run_in_turns(jobs: Sequence[Job]) -> list[Result]:
    """Runs the jobs one measurement at a time, and never two at once. Each compiles only once.

    A result without figures says `unavailable` or `failed`.
    """
    with contextlib.ExitStack() as stack:
        processes = []
        waiting = []
        for job in jobs:
            process = stack.enter_context(_started(job, shares_device=len(jobs) > 1))
            processes.append(process)
            if process.asks_for_turn():
                waiting.append(process)
        while waiting:
            waiting = [process for process in waiting if process.take_turn()]
        return [process.result() for process in processes]


@dataclasses.dataclass(frozen=True)
class _Process:
    popen: subprocess.Popen
    turns: socket.socket
    folder: Path

    def asks_for_turn(self) -> bool:
        """Waits until the job asks for a turn, or ends."""
        return bool(self.turns.recv(1))

    def take_turn(self) -> bool:
        """Lets the job go on, and returns whether it asks for another turn."""
        with contextlib.suppress(ConnectionError):  # It was killed as it waited.
            self.turns.send(b".")
            return self.asks_for_turn()
        return False

    def result(self) -> Result:
        status = self.popen.wait()
        if not status:
            return json.loads((self.folder / "result.json").read_text())
        errors = (self.folder / "errors").read_text(errors="replace")
        print(errors[-4000:], file=sys.stderr)
        return {"failed": (errors.strip().splitlines() or [f"exit status {status}"])[-1]}


@contextlib.contextmanager
def _started(job: Job, *, shares_device: bool) -> Iterator[_Process]:
    print(f"  {job.name} {json.dumps(job.arguments)}", file=sys.stderr, flush=True)
    environment = {key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}
    environment |= job.variables
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(job.root), os.environ.get("PYTHONPATH")]))
    # The peers use one GPU.
    environment["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    if shares_device:
        environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Else the first job takes most of a GPU's memory.

    command = [job.python, "-m", "benchmarks.jobs", job.name, json.dumps(job.arguments)]
    ours, theirs = socket.socketpair()
    environment[TURNS] = str(theirs.fileno())
    with ours, tempfile.TemporaryDirectory() as folder:
        with theirs, Path(folder, "errors").open("w") as errors:
            streams: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": errors, "pass_fds": [theirs.fileno()]}
            popen = subprocess.Popen(command, cwd=folder, env=environment, **streams)
        try:
            yield _Process(popen, ours, Path(folder))
        finally:
            popen.kill()
            popen.wait()


def _run_here(name: str, arguments: dict[str, Any]) -> Result:
    module, _, function = name.partition(":")
    try:
        result = getattr(importlib.import_module(f"benchmarks.{module}"), function)(**arguments)
    except ModuleNotFoundError as error:
        if not module.startswith("peers."):
            raise
        return {"unavailable": f"it needs {error.name}: run `pip install '.[bench]'`"}
    except Unavailable as error:
        return {"unavailable": str(error)}
    return (
        {"peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_MEGABYTES}
        | _on_device()
        | result
    )


def _on_device() -> Result:
    backend = "cpu"
    peak = 0
    if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
        backend = "gpu"
        peak = sys.modules["torch"].cuda.max_memory_allocated()
    elif "jax" in sys.modules:
        device = sys.modules["jax"].local_devices()[0]
        backend = device.platform
        peak = (device.memory_stats() or {}).get("peak_bytes_in_use", 0)
    return {"backend": backend} | ({"device_megabytes": peak / 2**20} if peak else {})


if __name__ == "__main__":
    result = Path("result.json").resolve()  # A job may leave this folder.
    result.write_text(json.dumps(_run_here(sys.argv[1], json.loads(sys.argv[2]))))
