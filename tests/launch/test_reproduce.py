import runpy
import shlex
import time

import pytest

from maze_jax.config import load_config
from maze_jax.runs.folder import RunFolder

pytestmark = pytest.mark.slow

NAMES = ["t3-aux-a", "t3-aux-b", "t3-aux-c"]


def trained(world):
    return [run[-1].rpartition("/")[2] for run in world.runs() if run[0] != "report"]


def test_all_presets_by_default(world):
    presets = runpy.run_path(str(world.checkout / "configs/paper.py"))["PRESETS"]
    lines = world.run("reproduce", "--dry-run").stdout.splitlines()
    folders = [shlex.split(line)[-1] for line in lines]
    assert folders == [*(f"--workdir=runs/paper/{name}" for name in presets), "runs/paper"]


def test_seeds_data_and_overrides(world, awkward):
    name = "--config.name=" + "".join(awkward)
    world.run("reproduce", "t2-mix-a", "t2-mix-[a]", "--seeds=0,7", "--data-root=my data", "--out=a b", name)
    shared = [f"--config={world.checkout}/configs/paper.py:t2-mix-a", name, "--config.data.root=my data"]
    assert world.runs() == [
        [*shared, "--config.seed=0", "--workdir=a b/t2-mix-a-seed0"],
        [*shared, "--config.seed=7", "--workdir=a b/t2-mix-a-seed7"],
        ["report", "a b"],
    ]
    assert "preallocate=\n" in (world.checkout / "a b/t2-mix-a-seed7.log").read_text()


def test_only_a_run_that_reached_these_steps_with_these_settings_is_skipped(world):
    earlier = {
        "t2-mix-a": {"steps": 9},
        "t2-mix-b": {"steps": 5},
        "t2-mix-c": {"steps": 9, "seed": 1},
        "t3-aux-a": {"steps": 9},
    }
    for name, overrides in earlier.items():
        path = world.checkout / "runs/paper" / name
        path.mkdir(parents=True)
        RunFolder(path).begin(load_config(f"configs/paper.py:{name}", overrides), {})
        if name != "t3-aux-a":
            RunFolder(path).finish({"steps": overrides["steps"]})
    world.run("reproduce", *earlier, "--config.steps=9")
    assert trained(world) == ["t2-mix-b", "t2-mix-c", "t3-aux-a"]


def test_it_goes_on_past_failures_and_names_them(world):
    world.answer("outcomes.t3-aux-a", 3)
    world.answer("outcomes.t3-aux-c", 2)
    result = world.run("reproduce", "t3-*", status=3)
    assert trained(world) == NAMES
    assert world.runs()[-1] == ["report", "runs/paper"]
    assert result.stderr.endswith("failed: t3-aux-a t3-aux-c\n")


def test_jobs_share_the_gpu_and_a_signal_stops_them_all(world):
    for name in NAMES:
        world.answer(f"outcomes.{name}", "hang")
    process = world.start("reproduce", "t3-*", "--jobs=2")
    world.wait_for("hanging.t3-aux-a", "hanging.t3-aux-b")
    time.sleep(0.3)  # Long enough for a third to start, if it were going to.
    process.terminate()
    world.finish(process, 143)
    assert world.saved() == NAMES[:2]
    assert len(world.runs()) == 2
    assert "preallocate=false" in (world.checkout / "runs/paper/t3-aux-b.log").read_text()
