"""How long a user waits for whole commands. Only the command line is used, so that any commit can be timed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.timing import Result, summarise, wait_for_turn

_MAIN_JOB = "--config=configs/seq.py"
_SHORT_COMMANDS = {
    "eval": ["eval"],
    "play": ["play"],
    "show": ["show", "--family=3x4-rivers", "--out=walk.png", "--overwrite"],
}


def start_up(repeats: int) -> Result:
    """Measures the seconds to start, of which the main job's ten steps are a negligible part."""
    ten_steps = [_MAIN_JOB, "--config.steps=10"]
    return {
        "first_run_seconds": summarise([_seconds([*ten_steps, f"--workdir=first{n}"], n) for n in range(repeats)]),
        "second_run_seconds": summarise([_seconds([*ten_steps, f"--workdir=second{n}"], n) for n in range(repeats)]),
        "help_seconds": summarise([_seconds(["--help"]) for _ in range(repeats)]),
        "refusal_seconds": summarise([_seconds([_MAIN_JOB, "--config.stepz=1"], status=2) for _ in range(repeats)]),
    }


def main_job(repeats: int) -> Result:
    """Measures the main job from a cold cache, and then the short commands on its run with a warm one."""
    result = {"training_seconds": summarise([_seconds([_MAIN_JOB, f"--workdir=run{n}"], n) for n in range(repeats)])}
    result["valid_accuracy"] = json.loads(Path("run0/result.json").read_text())["accuracy"]
    for name, words in _SHORT_COMMANDS.items():
        command = [*words, "--workdir=run0"]
        _seconds(command)
        result[f"{name}_seconds"] = summarise([_seconds(command) for _ in range(repeats)])
    return result


def _seconds(words: list[str], cache: int = 0, status: int = 0) -> float:
    """Times a command that must end with this status. Commands with the same `cache` share compiled programs."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(f"cache{cache}").resolve())}
    wait_for_turn()
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "maze_jax.main", *words], env=environment, check=False)
    if done.returncode != status:
        raise subprocess.CalledProcessError(done.returncode, words)
    return time.perf_counter() - began
