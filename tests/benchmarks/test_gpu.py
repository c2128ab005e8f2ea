"""The GPU script goes on where it stopped, and its commands name what exists."""

import os
import subprocess
import sys

import pytest

from benchmarks import gpu
from benchmarks.works import WORKS
from maze_jax.commands.parser import parse
from maze_jax.config.loading import load_config
from tests.support import ROOT


def test_a_call_stops_in_time_and_the_next_repeats_only_what_is_unfinished(tmp_path):
    def part(script):
        return ["sh", "-c", f'cd "$0"; {script}', tmp_path]

    commands = {
        "first": part("echo once >> count; echo 1"),
        "broken": part("exit 2"),
        "long": part("test -e saved || { trap 'touch saved; exit 143' TERM; sleep 600 & wait; }; echo 2"),
    }
    assert gpu.advance(commands, tmp_path, 3) == gpu.UNFINISHED
    assert not (tmp_path / "long.json").exists()
    assert gpu.advance(commands, tmp_path, 600) == 3
    texts = [(tmp_path / name).read_text() for name in ("count", "first.json", "long.json", "broken.failed")]
    assert texts == ["once\n", "1\n", "2\n", ""]


def test_a_benchmark_that_outlasts_a_whole_call_is_passed_over(tmp_path):
    commands = {"first": ["true"], "endless": ["sleep", "600"], "last": ["echo", "3"]}
    for has_failed in False, True:  # It has all of the second call.
        assert gpu.advance(commands, tmp_path, 0.5, ["endless"]) == gpu.UNFINISHED
        assert (tmp_path / "endless.failed").exists() == has_failed
    assert gpu.advance(commands, tmp_path, 600, ["endless"]) == 3
    assert (tmp_path / "last.json").read_text() == "3\n"


def test_a_cpu_s_figures_are_not_kept_as_a_gpu_s(tmp_path, capsys):
    with pytest.raises(SystemExit):
        gpu.main([f"--out={tmp_path}"])
    assert "only the CPU" in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_a_hang_up_stops_the_running_part(tmp_path):
    (tmp_path / "part.py").write_text(
        "import os, signal, sys, time\n"
        "print(os.getpid(), file=sys.stderr, flush=True)\n"
        "os.kill(os.getppid(), signal.SIGHUP)\n"
        "time.sleep(30)\n"
    )
    script = "import sys; from benchmarks import gpu; gpu.parts = lambda *_, toy: [('part', ['part'])]; "
    done = subprocess.run(
        [sys.executable, "-c", script + "sys.exit(gpu.main(sys.argv[1:]))", "--toy", f"--out={tmp_path}"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    assert done.returncode == gpu.UNFINISHED
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "toy/part.log").read_text()), 0)


def test_every_toy_training_has_a_valid_config(tmp_path):
    parts = dict(gpu.parts(tmp_path, None, None, toy=True))
    for name in "main", "explorer", "t2-mix-a", "alphamaze-large":
        arguments = parse(parts[name][1:])
        assert load_config(arguments.config, arguments.overrides).steps == 4


def test_every_part_names_a_preset_or_a_benchmark(tmp_path):
    parts = dict(gpu.parts(tmp_path, None, None, toy=False))
    for program, first, *_ in parts.values():
        named = first.partition("=")[2]
        assert named in WORKS if program == "benchmarks" else load_config(named).steps > 1000
    assert sum(name.startswith(("t2-", "t3-", "t4-")) for name in parts) == 12
