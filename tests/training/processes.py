"""Real maze-jax processes on loopback, for the tests of faults and for `kills.py`."""

import contextlib
import io
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from maze_jax.main import main
from tests.support import ROOT, TINY, Outcome, as_flags

SMALL_JOB = TINY | {
    "model.layers": 1,
    "model.reach": 1,
    "optimizer.name": "adamw",
    "data.families": "2x3-keys",
    "data.horizons": "1,2",
    "data.eval_size": 37,
    "batch_size": 8,
    "steps": 60,
    "steps_per_call": 4,
    "log_every": 5,
    "eval_every": 20,
    "checkpoint_every": 10,
}


def train_words(workdir, *changes):
    merged = {key: value for change in (SMALL_JOB, *changes) for key, value in change.items()}
    return ["--config=configs/seq.py", f"--workdir={workdir}", "--json", *as_flags(merged)]


@contextlib.contextmanager
def started(words, *, processes=1, devices=1):
    """The processes of one job. None outlives the block."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", f"--num_processes={processes}"]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    job = [
        subprocess.Popen(
            [
                sys.executable,
                "-m",
                "maze_jax.main",
                *map(str, words),
                *([*cluster, f"--process_id={i}"] * (processes > 1)),
            ],
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for i in range(processes)
    ]
    try:
        yield job
    finally:
        for process in job:
            process.kill()
            process.wait()


def outcomes(job):
    streams = [process.communicate(timeout=600) for process in job]
    return [Outcome(process.returncode, *pair) for process, pair in zip(job, streams, strict=True)]


def finish_here(words):
    """Runs a job in this process, on its one device, and returns its JSON."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([str(word) for word in words]) == 0
    return json.loads(printed.getvalue())


def finish(words, **layout):
    """Runs a job in new processes, and returns process 0's JSON."""
    with started(words, **layout) as job:
        first, *others = outcomes(job)
    assert [outcome.status for outcome in (first, *others)] == [0] * len(job), [o.err for o in (first, *others)]
    assert not any(outcome.out for outcome in others)
    return first.json


def wait_for(folder, pattern, job):
    while not any(Path(folder).glob(pattern)):
        assert all(process.poll() is None for process in job), outcomes(job)
        time.sleep(0.002)
