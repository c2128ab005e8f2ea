"""What each release stored, and what users wrote against it, still works. `store.py` made the archives."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

import maze_jax
from maze_jax.api.resuming import config_to_train
from maze_jax.runs.folder import RunFolder
from tests.compatibility.inputs import SHARDS
from tests.compatibility.store import HERE, RELEASES, USER, call, resume, run_program

pytestmark = pytest.mark.slow
_COSTS = {"examples_per_second", "training_seconds", "flops_per_example", "devices"}  # Not of the run itself.
# The intervals' unit is now the layout, and `seen_records` has replaced the notes' guesses.
_CORRECTED = {"interval", "trace_interval", "note"}
_WITH_OWN_CODE = ("own", "generator", "foreign", "sharded")
_RUNS = [(commit, name) for commit, release in RELEASES.items() for name in release.runs]


@pytest.fixture
def commit():
    """The release of the tests that name none."""
    return "2b5b189"


@pytest.fixture
def expected(commit, tmp_path, monkeypatch):
    """Unpacks a release's files beside the user's, and goes there."""
    with tarfile.open(HERE / f"{commit}.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(shutil.copytree(USER, tmp_path, dirs_exist_ok=True))
    monkeypatch.syspath_prepend(tmp_path)
    yield json.loads(Path("expected.json").read_text())
    for module in ("my_model", "my_worlds"):
        sys.modules.pop(module, None)


def assert_holds(now, then, where=""):
    """Every key is still there, with its value."""
    if isinstance(then, dict):
        for key in then.keys() - _COSTS - _CORRECTED:
            assert_holds(now[key], then[key], f"{where}/{key}")
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-3, abs=1e-5), where
    else:
        assert now == then, where


@pytest.mark.parametrize(("commit", "name"), _RUNS)
def test_a_stored_run_scores_the_same_and_resumes(commit, name, expected, cli):
    if name == "lm_memory":
        pytest.importorskip("tokenizers")
    words = ["eval", f"--workdir=runs/{name}"]
    if name in _WITH_OWN_CODE:
        assert "--trust_code" in cli(*words).err
        words.append("--trust_code")
    assert_holds(call(*words), expected[name]["eval"])
    result, log = resume(RELEASES[commit], name)
    assert_holds(log[0], expected[name]["log"][0])
    assert result.keys() >= expected[name]["result"].keys() - _CORRECTED and result["steps"] == 6
    if name == "seq":  # Its test files are its validation files, so it no longer has a test score.
        expected[name]["result"]["test"] = None
    if name != "own":  # Its convolution now gets Muon's right axes.
        assert_holds(log[1], expected[name]["log"][1])
        assert_holds(result, expected[name]["result"])


def test_stored_shards_check_and_a_seed_still_gives_them(expected):
    assert call("check", "shards") == {"records": 6, "mismatches": 0, "without_target": 0, "first_mismatches": []}
    maze_jax.generate_records("again", **SHARDS)
    maze_jax.generate_records("shards", **SHARDS)
    then, now = (json.loads(Path(name, "manifest.json").read_text()) for name in ("shards", "again"))
    assert now == then


@pytest.mark.parametrize("commit", RELEASES)
def test_a_user_s_program_gives_the_same(commit, expected):
    assert run_program(RELEASES[commit]) == expected["program"]


@pytest.mark.parametrize("commit", RELEASES)
def test_stored_runs_are_reported(commit, expected):
    report = call("report", "runs")
    assert len(report["comparison"]) == len(RELEASES[commit].runs)
    assert not any(run["notes"] for run in report["runs"])


def test_a_stored_run_is_held_to_its_validation_files(expected, cli):
    maze_jax.generate_records("shards", **SHARDS | {"count": 5}, overwrite=True)
    refused = cli("eval", "--workdir=runs/own", "--split=valid", "--trust_code")
    assert "differ from those that the run began with" in refused.err


def test_a_stored_run_goes_on_without_a_key_that_its_preset_has_gained(expected):
    def settings(folder, overrides):
        config = config_to_train("configs/text.py", overrides, RunFolder(folder).read_for_training())
        return config.model.given_start, config.steps

    assert settings("runs/text", {}) == (False, 4) and settings("runs/text", {"steps": 9}) == (False, 9)
    assert settings("runs/new", {}) == settings("runs/text", {"model.given_start": True}) == (True, 3000)
    folder = RunFolder("runs/text")
    folder.begin(folder.config(), folder.provenance())
    assert settings("runs/text", {}) == (False, 4)
