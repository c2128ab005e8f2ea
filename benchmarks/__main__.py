"""Times maze-jax and its peers on the same work. Run nothing else meanwhile."""

import argparse
import contextlib
import dataclasses
import json
import shutil
import sys
from pathlib import Path

from benchmarks.jobs import run_job
from benchmarks.paired import MIN_PAIRS, checkout_of
from benchmarks.report import describe, failures
from benchmarks.sources import folder, parse_with_sources
from benchmarks.timing import Result
from benchmarks.works import BY_PRECISION, NEED_AN_ACCELERATOR, WORKS, Setting

_SUFFIXES = {"float32": "", "bfloat16": "_bf16"}


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    flag = parser.add_argument
    flag("--only", type=lambda text: text.split(","), metavar="A,B", help=f"of {', '.join(WORKS)}")
    flag("--precision", choices=list(_SUFFIXES), help="default: float32 on a CPU, both on an accelerator")
    flag("--peer_python", default=sys.executable, metavar="FILE", help="an interpreter that has the peers")
    flag(
        "--against",
        type=lambda text: text.split(","),
        default=[],
        metavar="COMMIT,...",
        help="take turns with those commits, and compare with them instead of the peers",
    )
    flag("--repeats", type=int, default=3, help="with --against, the number of pairs")
    flag("--profile", type=folder, metavar="DIR", help="also trace one call of our training and scoring, into DIR")
    flag("--json", action="store_true", help="print one JSON object and nothing else")
    arguments = parse_with_sources(parser, argv)
    unknown = [name for name in arguments.only or () if name not in WORKS]
    if unknown:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(WORKS)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    if arguments.against and arguments.repeats < MIN_PAIRS:
        parser.error(f"--against needs --repeats of at least {MIN_PAIRS}, for an interval")
    python = shutil.which(arguments.peer_python)
    if not python:
        parser.error(f"--peer_python: {arguments.peer_python} is not a program")
    arguments.peer_python = str(Path(python).absolute())
    return arguments


def main(argv: list[str]) -> int:
    arguments = _parse(argv)
    with contextlib.ExitStack() as stack:
        others = {}
        for commit in arguments.against:
            try:
                others[commit] = stack.enter_context(checkout_of(commit))
            except ValueError as error:
                print(f"--against={commit}: {error}", file=sys.stderr)
                return 2
        results = _run(arguments, others)
    print(json.dumps(results) if arguments.json else describe(results))
    return 3 if any(failures(results)) else 0


def _run(arguments: argparse.Namespace, others: dict[str, Path]) -> Result:
    results = {"machine": run_job("ours.machine:describe")}
    on_cpu = results["machine"].get("backend") == "cpu"
    setting = Setting(
        arguments.reference,
        arguments.data,
        arguments.peer_python,
        arguments.repeats,
        profile=arguments.profile,
        against=others,
        on_cpu=on_cpu,
    )
    usual_precisions = ["float32"] if on_cpu else ["float32", "bfloat16"]
    precisions = [arguments.precision] if arguments.precision else usual_precisions
    usual_works = [name for name in WORKS if not (on_cpu and name in NEED_AN_ACCELERATOR)]
    for name in arguments.only or usual_works:
        for precision in precisions if name in BY_PRECISION else ["float32"]:
            key = name + _SUFFIXES[precision]
            print(key, file=sys.stderr)
            results[key] = WORKS[name](dataclasses.replace(setting, precision=precision))
    return results


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
