"""Ratios with intervals, from jobs that take turns, so that a slow spell of the machine slows them all."""

import contextlib
import itertools
import math
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from scipy import stats

from benchmarks.jobs import ROOT
from benchmarks.timing import Result

MIN_PAIRS = 2
THIS = "this checkout"
# These files use nothing of the package but its command line, so every commit is timed by today's version of them.
_PORTABLE = ("benchmarks/timing.py", "benchmarks/stepping.py", "benchmarks/ours/waiting.py")


@contextlib.contextmanager
def checkout_of(commit: str) -> Iterator[Path]:
    """Gives a temporary folder with a commit's files. Raises ValueError if Git does not know the commit."""
    command = ["git", "-C", str(ROOT), "archive", "--end-of-options", commit]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        raise ValueError(archive.stderr.decode(errors="replace").strip())
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        for name in _PORTABLE:
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path(folder, name))
        yield Path(folder)


def compare_commits(results: Mapping[str, Result]) -> Result:
    """Returns this checkout's result, with the `speed_up` of each commit over each that is named after it."""
    ours = results[THIS]
    if _cause_of_absence(ours):
        return ours
    absent = {name: cause for name, result in results.items() if (cause := _cause_of_absence(result))}
    speed_up = {}
    for first, second in itertools.combinations([name for name in results if name not in absent], 2):
        for figure, compared in speed_ups(results[first], results[second]).items():
            speed_up[f"{figure} of {first} against {second}"] = compared
    return ours | {"speed_up": speed_up} | {f"{name} cannot run it": cause for name, cause in absent.items()}


def speed_ups(first: Result, second: Result) -> Result:
    """Returns how many times as fast the first job is, by its rate and by each of its timed parts."""
    ratios = {}
    if "samples" in first:
        ratios["rate"] = paired_ratio(first["samples"], second["samples"]) | {"other": second["median"]}
    for name, times in first.items():
        if name.endswith("_seconds") and isinstance(times, dict):
            ratios[name] = paired_ratio(second[name]["samples"], times["samples"]) | {"other": second[name]["median"]}
    return ratios


def paired_ratio(first: Sequence[float], second: Sequence[float]) -> Result:
    """Returns the geometric mean of the pairs' ratios, and its 95 % interval by Student's t on their logarithms."""
    logs = [math.log(a / b) for a, b in zip(first, second, strict=True)]
    mean = statistics.mean(logs)
    margin = stats.t.ppf(0.975, len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    return {"factor": math.exp(mean), "interval": [math.exp(mean - margin), math.exp(mean + margin)]}


def _cause_of_absence(result: Result) -> str | None:
    return result.get("failed") or result.get("unavailable")
