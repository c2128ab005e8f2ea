"""No output is an input, nothing finished goes before its replacement is whole, and no flag is dropped unsaid."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from etils import epath

from maze_jax.commands.compile_cache import keep_programs
from maze_jax.io import locks
from maze_jax.world.data import stream
from tests.support import RIVER_MAP, ROOT, compilations, position_record, write_lines

GENERATE = "generate", "--family=2x3-keys", "--task=per_step", "--count=5"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
def test_no_output_may_be_an_input(learnt, cli):
    Path("set").mkdir()
    write_lines(Path("set/a.jsonl"), [position_record()])
    write_lines(Path("answers"), [{"prediction": "<POS>(1, 2)</POS>"}])
    Path("link").symlink_to("set/a.jsonl")
    os.link("set/a.jsonl", "twin")
    Path("map.svg").write_text(RIVER_MAP)
    before, run = (contents("."), contents(learnt)), f"--workdir={learnt}"
    for words in (
        ["eval", run, "--data=set/a.jsonl", "--errors=./set/a.jsonl"],
        ["eval", run, "--data=set", "--errors=link"],
        ["eval", run, "--data=set/*", "--errors=twin"],
        ["eval", "--data=set", "--predictions=answers", "--errors=answers"],
        ["eval", run, f"--errors={learnt}/result.json"],
        ["show", "map.svg", "--out=map.svg"],
        ["report", learnt, f"--html={learnt}/metrics.jsonl"],
        ["report", learnt, "--html=a.svg", "--curves=a.svg"],
        [*GENERATE, f"--out={learnt}/run.json"],
    ):
        refused = cli(*words, "--overwrite")
        assert refused.status == 2 and "output" in refused.err, words
    assert (contents("."), contents(learnt)) == before


@pytest.mark.slow
def test_a_second_writer_of_a_file_is_refused_and_no_lock_is_left(cli):
    with locks.exclusive_file(epath.Path("set.jsonl")):
        assert "in use" in cli(*GENERATE, "--out=./set.jsonl", "--overwrite").err
    assert cli(*GENERATE, "--out=set.jsonl").status == 0 and os.listdir() == ["set.jsonl"]  # noqa: PTH208


@pytest.mark.slow
def test_a_set_of_shards_stays_until_its_replacement_is_whole(cli, monkeypatch):
    def interrupt(*made):
        raise KeyboardInterrupt

    cli(*GENERATE, "--out=set", "--shard_size=2")
    before, again = contents("set"), (*GENERATE, "--out=set", "--shard_size=3", "--count=6", "--overwrite")
    with monkeypatch.context() as patch:
        patch.setattr(stream, "record_lines", interrupt)
        assert cli(*again).status == 130
    assert contents("set").items() >= before.items()
    assert cli(*again).status == 0 and cli("check", "set", "--json").json["records"] == 6
    assert len(contents("set")) == 3  # The manifest and the two new shards.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "warning"),
    [
        ([*GENERATE, "--out=-", "--policy=goal"], "--policy has no effect on per_step"),
        ([*GENERATE, "--out=-", "--overwrite"], "--overwrite has no effect with --out=-"),
        ([*GENERATE, "--out=-", "--family", "2x3-keys", "--count", "2"], "--count=5 has no effect"),
        ([*GENERATE, "--out=-", "--cluster=slurm"], "without --distributed"),
        ([*GENERATE, "--out=-", "--heartbeat_timeout=5"], "without --distributed or --coordinator"),
        (["generate", "--family=2x3-keys-1step", "--horizon=8", "--count=1", "--out=-"], "horizon 8 has no effect"),
        (["show", "map", "--checkpoint=last"], "--checkpoint has no effect without --workdir"),
        (["show", "map", "--overwrite"], "--overwrite has no effect without --out"),
    ],
)
def test_a_flag_without_effect_is_named(words, warning, cli, caplog):
    Path("map").write_text(RIVER_MAP)
    assert cli(*words).status == 0 and warning in caplog.text and caplog.text.count("no effect") == 1


@pytest.mark.parametrize(
    ("config", "key", "value"),
    [
        ("seq.py", "model.width", 60_000),
        ("seq.py", "data.size", 2 * 10**9),
        ("seq.py", "data.eval_size", 10**9),
        ("seq.py:byte", "model.context_length", 2 * 10**9),
        ("alphamaze_sft.py", "model.mlp_factor", 10**8),
    ],
)
def test_an_absurd_size_is_refused_by_its_key_and_leaves_nothing(config, key, value, cli):
    with compilations() as compiled:
        refused = cli(f"--config=configs/{config}", f"--config.{key}={value}")
    assert refused.status == 2 and f"config.{key}" in refused.err and not contents(".") and not compiled["requests"]


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output_is_status_3(tmp_path):
    Path("map").write_text(RIVER_MAP)
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "maze_jax.main", "show", tmp_path / "map"]
        done = subprocess.run(command, cwd=ROOT, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 3 and done.stderr.count("\n") == 1 and "No space left" in done.stderr


def test_hosts_get_no_cache_of_their_own(monkeypatch):
    settings = {}
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    keep_programs(in_cluster=True)
    assert "jax_compilation_cache_dir" not in settings
    keep_programs()
    assert settings["jax_compilation_cache_dir"].endswith("maze-jax")
