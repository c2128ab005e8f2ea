"""Running a job in a fresh process, which gives it its own peak memory, its own backend and no cached program."""

import importlib
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.timing import Result, Unavailable

ROOT = Path(__file__).resolve().parents[1]
MAXRSS_MEGABYTES = 2**-20 if sys.platform == "darwin" else 2**-10


def run_job(
    name: str,
    python: str = sys.executable,
    variables: Mapping[str, str] | None = None,
    root: Path = ROOT,
    **arguments: Any,
) -> Result:
    """Runs `module:function` of a checkout's `benchmarks`. A result without figures says `unavailable` or `failed`."""
    print(f"  {name} {json.dumps(arguments)}", file=sys.stderr, flush=True)
    environment = {key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}
    environment |= variables or {}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")]))
    # The peers use one GPU.
    environment["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    with tempfile.TemporaryDirectory() as scratch:
        command = [python, "-m", "benchmarks.jobs", name, json.dumps(arguments)]
        done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            print(done.stderr[-4000:], file=sys.stderr)
            return {"failed": (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]}
        return json.loads(Path(scratch, "result.json").read_text())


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
