"""What happens before the work: help, refusals, the layout of a CPU and the compilation cache."""

import json
import os
import shutil
import subprocess
import sys

import chex
import jax
import pytest

from maze_jax.config import loading
from maze_jax.devices import cores
from maze_jax.devices.cores import device_count, usable_cores
from tests.support import ROOT, compilations, logged
from tests.training.processes import finish_here, train_words


def in_a_new_process(program, *words):
    environment = {key: value for key, value in os.environ.items() if key != "PJRT_NPROC"}
    done = subprocess.run(
        [sys.executable, "-c", program, *words], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_help_and_a_refused_config_need_no_jax():
    program = """
import contextlib, sys
from maze_jax.main import main
for words in (["--help"], ["train", "--help"], ["eval", "--help"], ["--version"]):
    with contextlib.suppress(SystemExit):
        main(words)
    print("====")
assert main(["--config=configs/seq.py", "--config.stepz=1"]) == 2 and "jax" not in sys.modules
"""
    top, train, evaluate, version, _ = in_a_new_process(program).split("====")
    assert all("t4-spatial-a" in text and "extrapolate" in text for text in (top, train))
    assert "--profile" in train and "--certify" in evaluate and "--certify" not in train
    assert "logtostderr" not in top + train + evaluate and version.split() == ["maze-jax", "0.1.0"]


@pytest.mark.parametrize(
    ("changes", "is_optimised"),
    [({}, False), ({"steps": 40_000}, True), ({"data.families": "16x16-keys"}, True), ({"model.name": "byte"}, True)],
)
def test_only_a_short_run_of_a_small_model_is_optimised_less(monkeypatch, changes, is_optimised):
    config = loading.load_config("configs/seq.py", changes)
    monkeypatch.setenv("XLA_FLAGS", "--the_user_s")
    monkeypatch.setattr(cores, "usable_cores", lambda: 2)
    monkeypatch.setattr(cores, "_count_is_given", lambda: False)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    cores.lay_out_cpu([config])
    assert ("optimization_level" not in os.environ["XLA_FLAGS"]) == is_optimised
    assert os.environ["XLA_FLAGS"].endswith("--the_user_s")


@pytest.mark.slow
def test_eval_and_play_import_nothing_that_only_training_or_pictures_need(learnt):
    program = """
import sys
from maze_jax.main import main
assert main(["eval", sys.argv[1], "--count=4"]) == main(["play", sys.argv[1], "--count=4"]) == 0
print(*sys.modules)
"""
    imported = set(in_a_new_process(program, f"--workdir={learnt}").splitlines()[-1].split())
    assert "flax" in imported and not imported & {"grain", "matplotlib", "tensorboard", "scipy.sparse"}


@pytest.mark.slow
def test_a_run_takes_each_core_and_a_second_one_compiles_nothing(tmp_path):
    program = """
import sys
from maze_jax.main import main
from tests.support import compilations
with compilations() as compiled:
    assert main(sys.argv[1:]) == 0
print(compiled["requests"], compiled["cached"])
"""
    for name, flags in (("first", ["--profile"]), ("second", [])):
        result, counts = in_a_new_process(program, *train_words(tmp_path / name), *flags).splitlines()
    requests, cached = map(int, counts.split())
    assert requests == cached > 0 and logged(tmp_path / "first") == logged(tmp_path / "second")
    assert json.loads(result)["devices"] == f"{device_count(usable_cores(), 8)} x cpu"
    finish_here(train_words(tmp_path / "one device"))
    chex.assert_trees_all_close(logged(tmp_path / "first"), logged(tmp_path / "one device"), rtol=2e-3)
    assert len(list(tmp_path.glob("*/profile/**/*.xplane.pb"))) == 1


def test_the_devices_divide_the_batch_and_use_most_cores():
    cases = {(2, 32): 2, (10, 32): 8, (12, 36): 12, (64, 32): 32, (16, 4): 1, (2, 7): 1}
    assert {case: device_count(*case) for case in cases} == cases


def test_a_container_has_only_the_cores_of_its_quota(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "_QUOTA", tmp_path / "cpu.max")
    assert usable_cores() == 64
    for quota, expected in {"max 100000": 64, "250000 100000": 3, "50000 100000": 1}.items():
        (tmp_path / "cpu.max").write_text(quota)
        assert usable_cores() == expected


def test_help_lists_the_shipped_configs_and_runs_no_other(tmp_path, monkeypatch):
    shipped = {f"configs/{path.name}" for path in (ROOT / "configs").glob("*.py")}
    monkeypatch.setattr(loading, "_BUNDLED", shutil.copytree(ROOT / "configs", tmp_path / "configs"))
    (tmp_path / "configs/mine.py").write_text("half written")
    assert set(loading.bundled_presets()) == shipped


@pytest.mark.slow
def test_every_verb_refuses_a_bad_file_in_one_line_before_it_compiles(learnt, shared, cli, tmp_path):
    outcomes = json.loads((shared / "inputs/expected.json").read_text())
    bad = {name: outcome for name, outcome in outcomes.items() if outcome.startswith("exit 2")}
    assert len(bad) == 8
    for name, outcome in bad.items():
        file, run = shared / "inputs" / name, f"--workdir={learnt}"
        for words in (
            ["check", file],
            ["audit", f"--train={file}", f"--valid={file}"],
            ["eval", run, f"--data={file}"],
            ["predict", run, f"--data={file}"],
            ["show", file, "--record=3"],
            train_words(tmp_path / "run", {"data.train_files": file}),
        ):
            with compilations() as compiled:
                refused = cli(*words)
            assert (refused.status, refused.out, len(refused.err.splitlines())) == (2, "", 1), (words, refused)
            assert name in refused.err and ("line 3" in refused.err) == ("line 3" in outcome)
            assert not compiled["requests"], words


def test_a_missing_extra_names_its_install_command(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "model.pt").write_bytes(b"PK")
    refused = cli("import", f"--checkpoint={tmp_path}/model.pt", f"--workdir={tmp_path}/run")
    assert refused.status == 2 and "pip install 'maze-jax[torch]'" in refused.err


def test_only_a_lack_of_memory_is_reported_as_one(cli, monkeypatch):
    def check_raising(error):
        def check(files, family):
            raise error

        monkeypatch.setattr("maze_jax.api.records.check", check)
        return cli("check", "a.jsonl")

    for error in (MemoryError(), jax.errors.JaxRuntimeError("INTERNAL: Out of memory allocating 8 bytes.")):
        outcome = check_raising(error)
        assert outcome.status == 3 and "out of memory; lower config.batch_size" in outcome.err
    for error in (RuntimeError("Out of memory is a film"), jax.errors.JaxRuntimeError("INTERNAL: a fault")):
        with pytest.raises(type(error)):
            check_raising(error)
