"""All the GPU figures, for a machine that is lent for minutes at a time. Repeat the command until it says `done`."""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from benchmarks.jobs import ROOT, run_job
from benchmarks.sources import folder, parse_with_sources

_BENCHMARKS = """train_spatial score_spatial train_byte score_byte train_aux train_full_text time_to_accuracy
    env_steps env_resets hidden_steps game_steps stage_mazes explorer_moves sampling sampling_unshared"""
_TABLE_4 = ("t4-spatial", "t2-mix", "t4-full-text", "t3-aux")
_TOY = {"steps": 4, "batch_size": 4, "model.width": 8, "data.eval_size": 8}
_TOY_MODEL = _TOY | {"model.heads": 2, "model.layers": 1}
_TOY_PLAYER = _TOY | {"data.families": "3x3-keys", "data.pool_size": 8, "data.walk_steps": 8}
_SECONDS_TO_SAVE = 30
UNFINISHED = 75  # EX_TEMPFAIL.


def parts(out: Path, reference: Path | None, data: Path | None, *, toy: bool) -> Iterator[tuple[str, list[str]]]:
    """Returns names and commands, the most wanted first. Each command prints JSON, and a training resumes."""

    def train(name: str, config: str, *flags: str, as_toy: Mapping = _TOY_MODEL) -> tuple[str, list[str]]:
        small = [f"--config.{key}={value}" for key, value in as_toy.items()] if toy else []
        return name, ["maze_jax.main", f"--config=configs/{config}", f"--workdir={out / name}", *flags, *small]

    def benchmark(name: str, precision: str) -> tuple[str, list[str]]:
        flags = {"only": name, "precision": precision, "profile": out / "profile", "reference": reference, "data": data}
        return f"{name}-{precision}", ["benchmarks", *(f"--{flag}={value}" for flag, value in flags.items() if value)]

    on_files = [f"--config.data.root={data}"] if data else []
    yield train("main", "seq.py", "--profile")
    for name in ["matmul"] if toy else _BENCHMARKS.split():
        for precision in ("bfloat16", "float32") if name.startswith(("train", "score")) else ("bfloat16",):
            yield benchmark(name, precision)
    for preset in ["t2-mix-a"] if toy else [f"{model}-{mix}" for mix in "abc" for model in _TABLE_4]:
        yield train(preset, f"paper.py:{preset}", "--profile", *on_files)
    yield train("explorer", "explorer.py", "--profile", as_toy=_TOY_PLAYER)
    yield train("alphamaze-large", "alphamaze_sft.py:large", "--profile")
    if not toy:
        yield benchmark("peak_share", "bfloat16")  # It compiles four large models, and may outlast a call.


def advance(commands: Mapping[str, list[str]], out: Path, seconds: float, restarting: Collection[str] = ()) -> int:
    """Runs what has no result yet, until the time is up. A part that fails is passed over, and leaves `NAME.failed`.

    The parts in `restarting` keep nothing when they are stopped, so one that outlasts a whole call has failed.
    """
    deadline = time.monotonic() + seconds
    is_first = True
    out.mkdir(parents=True, exist_ok=True)
    for name, command in commands.items():
        result = out / f"{name}.json"
        failure = out / f"{name}.failed"
        if result.exists() or failure.exists():
            continue
        print(name, flush=True)
        with (
            (out / f"{name}.log").open("a") as log,
            subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=log, start_new_session=True) as process,
        ):
            try:
                printed = process.communicate(timeout=deadline - time.monotonic())[0]
            except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
                os.killpg(process.pid, signal.SIGTERM)  # A benchmark's jobs too.
                process.communicate()
                if is_first and name in restarting and isinstance(stop, subprocess.TimeoutExpired):
                    failure.write_text("It needs more --minutes.\n")
                print(f"stopped in {name}; run the same command to go on")
                return UNFINISHED
        (failure if process.returncode else result).write_bytes(printed)
        is_first = False
    failed = [name for name in commands if (out / f"{name}.failed").exists()]
    print(f"done, but these failed: {', '.join(failed)}. To try one again, remove NAME.failed" if failed else "done")
    return 3 if failed else 0


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    flag = parser.add_argument
    flag("--out", type=folder, default="runs/gpu", metavar="DIR", help="each part's result, log and run folder")
    flag("--minutes", type=float, default=9, help="of this call, saving included (default: 9)")
    flag("--toy", action="store_true", help="one tiny part of each kind, in OUT/toy, to try the script on a CPU")
    arguments = parse_with_sources(parser, argv)
    if not 1 <= arguments.minutes <= 10_000:
        parser.error("--minutes must be from 1 to 10,000")
    out = arguments.out / "toy" if arguments.toy else arguments.out
    if not arguments.toy:
        machine = run_job("ours.machine:describe")
        if machine.get("backend", "cpu") == "cpu":
            parser.error(machine.get("failed", "JAX found only the CPU; install '.[cuda]', or try it with --toy"))
    for number in signal.SIGTERM, signal.SIGHUP:  # Else the running part would live on, and keep the GPU.
        signal.signal(number, signal.default_int_handler)
    commands = {
        name: [sys.executable, "-m", *words, "--json"]
        for name, words in parts(out, arguments.reference, arguments.data, toy=arguments.toy)
    }
    benchmarks = [name for name, command in commands.items() if command[2] == "benchmarks"]
    return advance(commands, out, 60 * arguments.minutes - _SECONDS_TO_SAVE, benchmarks)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
