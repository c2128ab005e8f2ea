"""What each release stored, and what users wrote against it, still works. `store.py` made the archives."""

import json
import runpy
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from maze_jax.api.training import config_to_train
from maze_jax.training.run_folder import RunFolder
from tests.compatibility.store import GENERATE, RUNS, USER, call, resume

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("unoptimised_module")]
_COSTS = ("examples_per_second", "training_seconds", "flops_per_example")  # Of the code, not of the run.


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda archive: archive.name)
def expected(request, tmp_path, monkeypatch):
    """Unpacks a release's files beside the user's, and goes there."""
    with tarfile.open(request.param) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(shutil.copytree(USER, tmp_path, dirs_exist_ok=True))
    monkeypatch.syspath_prepend(tmp_path)
    yield json.loads(Path("expected.json").read_text())
    sys.modules.pop("my_model", None)


def assert_holds(now, then, where=""):
    """Every key is still there, with its value."""
    if isinstance(then, dict):
        for key in then.keys() - _COSTS:
            assert_holds(now[key], then[key], f"{where}/{key}")
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-3, abs=1e-5), where
    else:
        assert now == then, where


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_scores_the_same_and_resumes(name, expected):
    assert_holds(call("eval", f"--workdir=runs/{name}"), expected[name]["eval"])
    result, log = resume(name)
    assert_holds(log[0], expected[name]["log"][0])
    assert result.keys() >= expected[name]["result"].keys() and result["steps"] == 6
    if name != "own":  # Its convolution now gets Muon's right axes.
        assert_holds(log[1], expected[name]["log"][1])
        assert_holds(result, expected[name]["result"])


def test_stored_shards_check_and_a_seed_still_gives_them(expected):
    assert call("check", "shards") == {"records": 6, "mismatches": 0, "without_target": 0, "first_mismatches": []}
    call(*GENERATE, "--out=again")
    call(*GENERATE, "--out=shards")
    then, now = (json.loads(Path(name, "manifest.json").read_text()) for name in ("shards", "again"))
    assert now == then


def test_a_user_s_program_gives_the_same(expected):
    assert json.loads(json.dumps(runpy.run_path("program.py")["main"]())) == expected["program"]


def test_a_stored_run_is_reported_and_held_to_its_validation_files(expected, cli):
    report = call("report", "runs")
    assert len(report["comparison"]) == len(RUNS) and not any(run["notes"] for run in report["runs"])
    call(*GENERATE, "--out=shards", "--overwrite", "--count=5")
    assert "differ from those that the run began with" in cli("eval", "--workdir=runs/own", "--split=valid").err


def test_a_stored_run_goes_on_without_a_key_that_its_preset_has_gained(expected):
    def settings(folder, overrides):
        config = config_to_train("configs/text.py", overrides, RunFolder(folder))
        return config.model.given_start, config.steps

    assert settings("runs/text", {}) == (False, 4) and settings("runs/text", {"steps": 9}) == (False, 9)
    assert settings("runs/new", {}) == settings("runs/text", {"model.given_start": True}) == (True, 3000)
    folder = RunFolder("runs/text")
    folder.begin(folder.config(), folder.provenance())
    assert settings("runs/text", {}) == (False, 4)
