"""How long a user waits for whole commands. Only the command line is used, so that any commit can be timed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.timing import Result, summarise

_MAIN_JOB = "--config=configs/seq.py"
_SHORT_COMMANDS = {
    "eval": ["eval", "--workdir=run"],
    "play": ["play", "--workdir=run"],
    "show": ["show", "--workdir=run", "--family=3x4-rivers", "--out=walk.png", "--overwrite"],
}


def start_up(repeats: int) -> Result:
    """Measures the seconds to start, of which the main job's ten steps are a negligible part."""
    ten_steps = [_MAIN_JOB, "--config.steps=10"]
    return {
        "first_run_seconds": _seconds([*ten_steps, "--workdir=first"]),
        "second_run_seconds": _seconds([*ten_steps, "--workdir=second"]),
        "help_seconds": _median_seconds(["--help"], repeats),
        "refusal_seconds": _median_seconds([_MAIN_JOB, "--config.stepz=1"], repeats, expected_status=2),
    }


def main_job(repeats: int) -> Result:
    """Measures the main job from a cold cache, once, and then the short commands on its run with a warm one."""
    result: Result = {"training_seconds": _seconds([_MAIN_JOB, "--workdir=run"])}
    result["valid_accuracy"] = json.loads(Path("run/result.json").read_text())["accuracy"]
    for name, words in _SHORT_COMMANDS.items():
        _seconds(words)
        result[f"{name}_seconds"] = _median_seconds(words, repeats)
    return result


def _median_seconds(words: list[str], repeats: int, expected_status: int = 0) -> float:
    return summarise([_seconds(words, expected_status) for _ in range(repeats)])["median"]


def _seconds(words: list[str], expected_status: int = 0) -> float:
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path("cache").resolve())}
    began = time.perf_counter()
    status = subprocess.run([sys.executable, "-m", "maze_jax.main", *words], env=environment, check=False).returncode
    if status != expected_status:
        raise subprocess.CalledProcessError(status, words)
    return time.perf_counter() - began
