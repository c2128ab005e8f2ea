"""Timing inside a job's process, with the standard library alone."""

import os
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

Result = dict[str, Any]
TURNS = "MAZE_JAX_BENCHMARK_TURNS"  # It names the socket on which a job asks for its turn.
_SECONDS_A_REPEAT = 0.5


class Unavailable(Exception):
    """The job cannot run here, through no fault of the code."""


def wait_for_turn() -> None:
    """Lets any other jobs of the comparison take a measurement each, while this one does nothing."""
    if TURNS in os.environ:
        socket = int(os.environ[TURNS])
        os.write(socket, b".")
        os.read(socket, 1)


def measure(call: Callable[[], int], repeats: int, warm_up: Callable[[], Any] | None = None) -> Result:
    """Measures a rate. `call` waits for its result and says how many items it did. The first call is timed apart.

    For work that compiles nothing, a cheaper `warm_up` may take that call's place.
    """
    began = time.perf_counter()
    (warm_up or call)()
    first = time.perf_counter() - began
    rates = []
    durations = []
    for _ in range(repeats):
        wait_for_turn()
        began = time.perf_counter()
        items = 0
        calls = 0
        while (seconds := time.perf_counter() - began) < _SECONDS_A_REPEAT:
            items += call()
            calls += 1
        rates.append(items / seconds)
        durations.append(seconds / calls)
    return summarise(rates) | {"compile_seconds": 0.0 if warm_up else max(first - statistics.median(durations), 0.0)}


def summarise(values: Sequence[float]) -> Result:
    return {"median": statistics.median(values), "low": min(values), "high": max(values), "samples": list(values)}
