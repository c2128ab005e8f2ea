"""A run that this user did not train imports no code without `--trust_code`. One's own runs need no flag."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import maze_jax
from maze_jax.config import load_config
from maze_jax.runs.folder import RunFolder
from tests.support import config_for, position_record, untrained_run, write_lines

CODE = """\
open("ran", "w").close()
import maze_jax
from tests.world.own_models import Honest, Small


def mazes(key):
    return maze_jax.generate_maze(key, "2x3-keys")
"""


def forget_code():
    sys.modules.pop("net", None)
    Path("ran").unlink(missing_ok=True)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A folder with a user's module, and that user's home."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("net.py").write_text(CODE)
    write_lines(Path("set.jsonl"), [position_record()])
    yield
    forget_code()


@pytest.fixture
def run(project):
    untrained_run("run", config_for("seq", {"model.name": "net:Small"}))
    forget_code()


@pytest.fixture
def as_stranger(tmp_path, monkeypatch):
    return lambda: monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another home"))


def assert_refused(workdir, cause):
    with pytest.raises(maze_jax.InputError, match=f"{cause}.*trust_code=True"):
        maze_jax.load_run(workdir)
    assert not Path("ran").exists()


def test_one_s_own_run_needs_no_flag_after_an_edit_or_a_move(run, tmp_path, monkeypatch):
    Path("net.py").write_text(CODE + "# A new comment.\n")
    assert maze_jax.load_run(Path("run").rename("renamed")).step == 1
    forget_code()
    Path("net.py").write_text(CODE)
    monkeypatch.chdir(Path.cwd().rename(tmp_path / "moved"))
    sys.path_importer_cache.clear()
    assert maze_jax.load_run("renamed").step == 1


def test_no_verb_imports_a_stranger_s_model_without_the_flag(run, as_stranger, cli, caplog):
    as_stranger()
    predict = "predict", "--workdir=run", "--data=set.jsonl"
    verbs = [(verb, "--workdir=run") for verb in ("eval", "show", "probe", "intervene", "play", "solve")]
    for words in (predict, *verbs, ("report", "run", "--plot=a.png"), ("export", "--workdir=run", "--out=out")):
        refused = cli(*words)
        assert refused.status == 2 and "net.py" in refused.err and "--trust_code" in refused.err, words
    assert_refused("run", "no record")
    assert cli(*predict, "--trust_code").status == 0 and Path("ran").exists() and "net.py" in caplog.text
    forget_code()
    assert_refused("run", "no record")


def test_a_copied_or_forged_folder_is_not_one_s_own(run):
    assert_refused(shutil.copytree("run", "copy"), "not the folder that you trained")
    description = Path("run/run.json").read_text()
    Path("run/run.json").write_text(description.replace("net:Small", "net:Honest"))
    assert_refused("run", "other code")
    for forged in ("0" * 32, "../../run", None, ["a"]):
        Path("run/run.json").write_text(json.dumps(json.loads(description) | {"id": forged}))
        assert_refused("run", "no record")


def test_one_s_own_run_does_not_import_another_file_of_the_same_name(run, tmp_path, monkeypatch):
    (tmp_path / "net.py").write_text(CODE + "# Somebody else's.\n")
    monkeypatch.chdir(tmp_path)
    assert_refused("project/run", "is not the file that you trained it with")


@pytest.mark.parametrize(
    ("task", "keys", "assets"),
    [
        ("seq", {"data.families": "net:mazes-2step"}, {}),
        ("text", {"data.eval_families": "net:mazes"}, {}),
        ("lm_memory", {"model.pretrained": "any", "memory.name": "net:Small"}, {}),
        ("lm_memory", {"model.pretrained": "any"}, {"memory.json": b'{"model": {"name": "net:Small"}}'}),
    ],
)
def test_a_generator_and_a_memory_are_code_too(task, keys, assets, as_stranger):
    folder = RunFolder("run")
    folder.begin(config_for(task, keys), {}, assets)
    folder.read().check_code()
    as_stranger()
    assert_refused("run", "no record")


def test_training_imports_no_code_that_only_a_stranger_s_run_names(run, as_stranger, cli):
    as_stranger()
    train = "--config=configs/lm_memory.py", "--config.model.pretrained=./absent", "--config.model.from_run=run"
    assert "--trust_code" in cli(*train).err
    assert "no such folder" in cli(*train, "--trust_code").err  # It got as far as the language model.

    folder = RunFolder("theirs")
    config = load_config("configs/lm_memory.py")
    folder.begin(config, {}, {"memory.json": b'{"model": {"name": "net:Small"}}'})
    folder.finish({"steps": config.steps})
    refused = cli("--config=configs/lm_memory.py", f"--workdir={shutil.copytree('theirs', 'copy')}")
    assert "--trust_code" in refused.err and not Path("ran").exists()
