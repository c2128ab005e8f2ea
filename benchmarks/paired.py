"""Timing this checkout against another commit. They take turns, so that a slow spell of the machine slows both."""

import contextlib
import math
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from scipy import stats

from benchmarks.jobs import ROOT
from benchmarks.timing import Result, summarise

MIN_PAIRS = 2
# These jobs use nothing but the command line, so every commit is timed by today's version of them.
_PORTABLE = ("benchmarks/ours/waiting.py",)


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
            shutil.copy(ROOT / name, Path(folder, name))
        yield Path(folder)


def alternate(run_in: Callable[[Path], Result], other: Path, pairs: int) -> Result:
    """Runs a job `pairs` times in each checkout. Returns our result, with each figure's `speed_up` over the other's."""
    results: dict[Path, list[Result]] = {ROOT: [], other: []}
    for pair in range(pairs):
        # The order alternates too, so that a steady drift cancels.
        for root in (ROOT, other) if pair % 2 else (other, ROOT):
            result = run_in(root)
            if "failed" in result or "unavailable" in result:
                cause = result.get("failed") or result["unavailable"]
                return result if root == ROOT else {"unavailable": f"the other commit cannot run it: {cause}"}
            results[root].append(result)

    ours = results[ROOT]
    theirs = results[other]
    merged: Result = ours[-1] | {"speed_up": {}}
    for key in ours[0].keys() & theirs[0].keys():
        is_time = key.endswith("_seconds") and key != "compile_seconds"
        if key != "median" and not is_time:
            continue
        our_values = [result[key] for result in ours]
        their_values = [result[key] for result in theirs]
        if is_time:
            merged[key] = statistics.median(our_values)
            compared = paired_ratio(their_values, our_values)
        else:
            merged |= summarise(our_values)
            compared = paired_ratio(our_values, their_values)
        merged["speed_up"]["rate" if key == "median" else key] = compared | {"other": statistics.median(their_values)}
    return merged


def paired_ratio(first: Sequence[float], second: Sequence[float]) -> Result:
    """Returns the geometric mean of the pairs' ratios, and its 95 % interval by Student's t on their logarithms."""
    logs = [math.log(a / b) for a, b in zip(first, second, strict=True)]
    mean = statistics.mean(logs)
    margin = stats.t.ppf(0.975, len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    return {"factor": math.exp(mean), "interval": [math.exp(mean - margin), math.exp(mean + margin)]}
