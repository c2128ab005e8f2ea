"""Whole commands, timed from outside."""

import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.jobs import MAXRSS_MEGABYTES
from benchmarks.timing import Result, measure, summarise, wait_for_turn
from maze_jax.world.answers import POSITION

_FEW = 100_000
_MANY = 1_000_000


def generate(repeats: int) -> Result:
    return _slope([_generate(count) for count in (_FEW, _MANY)], repeats)


def check(repeats: int) -> Result:
    for count in (_FEW, _MANY):
        _run(_generate(count))
    return _slope([["check", f"{count}.jsonl"] for count in (_FEW, _MANY)], repeats)


def read(repeats: int) -> Result:
    """Measures records a second, from a file to the table that training and `eval` use."""
    _run(_generate(_MANY))
    from maze_jax.world.data.dataset import load_dataset

    return measure(lambda: len(load_dataset([f"{_MANY}.jsonl"], POSITION)), repeats, warm_up=lambda: None)


def _generate(count: int) -> list[str]:
    return ["generate", "--family=3x4-rivers", f"--count={count}", f"--out={count}.jsonl", "--overwrite"]


def _slope(commands: list[list[str]], repeats: int) -> Result:
    """Measures records a second beyond the start-up, from the difference between a short and a long command."""
    cold = _run(commands[0])[0]
    few, many = zip(*([_run(words) for words in commands] for _ in range(repeats)), strict=True)
    seconds = [summarise([run[0] for run in runs])["median"] for runs in (few, many)]
    return summarise([(_MANY - _FEW) / (long[0] - seconds[0]) for long in many]) | {
        "compile_seconds": max(cold - seconds[0], 0.0),
        "peak_megabytes": many[-1][1],
        "seconds_for_a_million": seconds[1],
        "time_for_ten_times": seconds[1] / seconds[0],
        "memory_for_ten_times": many[-1][1] / few[-1][1],
    }


def _run(words: list[str]) -> tuple[float, float]:
    """Runs a command, and returns its seconds and its peak memory."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path("cache").resolve())}
    wait_for_turn()
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "maze_jax.main", *words], env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    status = os.waitstatus_to_exitcode(status)
    if status:
        raise subprocess.CalledProcessError(status, words)
    return time.perf_counter() - began, usage.ru_maxrss * MAXRSS_MEGABYTES
