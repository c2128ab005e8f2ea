"""A model as one file: it stands alone, it is data, and damage is refused by name."""

import json
import shutil
import sys
from pathlib import Path

import chex
import msgspec
import numpy as np
import pytest
import safetensors.numpy
from etils import epath

import maze_jax
from maze_jax import InputError
from maze_jax.runs import model_file
from maze_jax.runs.model_file import ModelFile, write_model
from maze_jax.runs.paths import without_paths
from tests.support import as_flags, config_for, position_record, untrained_run, write_lines

RECORDS = [position_record(), position_record(actions=["up"], target="<POS>(0, 0)</POS>")]
SMALL = {"model.name": "cellular", "model.width": 8, "model.layers": 1}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    run = maze_jax.load_run(untrained_run(folder / "run", config_for("seq", SMALL), data="stream"))
    run.export(folder / "model.safetensors")
    return folder / "model.safetensors"


@pytest.fixture
def elsewhere(exported, tmp_path, monkeypatch):
    """The exported file, alone in the current folder."""
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(exported, "model.safetensors"))


def rewrite(file, **changes):
    """Changes a file's description, and gives it the checksum to match."""
    contents = ModelFile(epath.Path(file)).contents
    description = msgspec.structs.replace(contents.description, **changes)
    write_model(epath.Path(file), contents._replace(description=description))


@pytest.mark.slow
def test_a_run_on_files_predicts_the_same_from_its_export_which_names_no_folder(cli, tmp_path, monkeypatch):
    home = tmp_path / "authors-home"
    home.mkdir()
    monkeypatch.chdir(home)
    files = {f"data.{split}_files": write_lines(home / f"{split}.jsonl", RECORDS) for split in ("train", "valid")}
    files["data.test_files"] = write_lines(home / "test.jsonl", RECORDS[:1]).name
    changes = SMALL | files | {"steps": 2, "batch_size": 2, "log_every": 1}
    assert cli("--config=configs/seq.py", f"--workdir={home}/run", *as_flags(changes)).status == 0
    run = maze_jax.load_run(home / "run")
    (tmp_path / "empty").mkdir()
    assert cli("export", "--workdir=run", f"--out={tmp_path}/empty/m.safetensors", "--json").json["step"] == run.step
    maze_jax.load_run("run", "first").export(tmp_path / "first.safetensors")
    expected = run.belief(RECORDS[0])
    monkeypatch.chdir(tmp_path / "empty")
    shutil.rmtree(home)

    content = Path("m.safetensors").read_bytes()
    assert b"authors-home" not in content and tmp_path.name.encode() not in content
    copy = maze_jax.load_run("m.safetensors")
    chex.assert_trees_all_equal(copy.weights, run.weights)
    np.testing.assert_array_equal(copy.belief(RECORDS[0]), expected)
    assert copy.predict(RECORDS) == run.predict(RECORDS)
    assert copy.history == run.history and copy.result.test == run.result.test
    assert copy.evaluate(RECORDS).seen_records == 2
    assert maze_jax.report("m.safetensors").runs[0].test["accuracy"] == run.result.test.accuracy
    assert maze_jax.load_run(tmp_path / "first.safetensors").result is None  # The scores are of other weights.

    assert "name them with --data" in cli("eval", "--workdir=m.safetensors").err
    write_lines(Path("test.jsonl"), RECORDS)
    assert "differ from" in cli("eval", "--workdir=m.safetensors").err
    write_lines(Path("test.jsonl"), RECORDS[:1])
    assert cli("eval", "--workdir=m.safetensors", "--json").json["loss"] == run.result.test.loss


def test_paths_are_cut_wherever_they_occur_and_two_pools_stay_apart():
    families = ["files:/home/me/a/mazes-4step", "files:../b/mazes", "stage:~/x/0005.json", "stage:CLASSIC/EASY"]
    description = {
        "config": {"data": {"families": families, "root": "gs://bucket/sets/", "test_files": ["/home/me/t/*.jsonl"]}},
        "facts": {"worlds": {"files:../b/mazes": {"files": ["/home/b/mazes"], "digest": "d"}}},
        "result": {"parts": {"files:/home/me/a/mazes": 1, "files:../b/mazes": 2}},
    }
    families = ["files:mazes-4step", "files:2-mazes", "stage:0005.json", "stage:CLASSIC/EASY"]
    assert without_paths(description) == {
        "config": {"data": {"families": families, "root": "sets", "test_files": ["*.jsonl"]}},
        "facts": {"worlds": {"files:2-mazes": {"files": ["mazes"], "digest": "d"}}},
        "result": {"parts": {"files:mazes": 1, "files:2-mazes": 2}},
    }
    with pytest.raises(InputError, match=r"config\.model\.table holds a path"):
        without_paths({"config": {"model": {"table": "/home/me/table.npy"}}, "facts": {}})


def test_exporting_an_export_gives_the_same_bytes_and_never_replaces_its_source(elsewhere, cli):
    run = maze_jax.load_run(elsewhere)
    run.export("again.safetensors")
    assert Path("again.safetensors").read_bytes() == elsewhere.read_bytes()
    for flags, cause in {
        ("--out=again.safetensors",): "add --overwrite",
        ("--out=model.safetensors", "--overwrite"): "is an input",
        ("--out=folder",): "as one file",
        ("--out=best.safetensors", "--checkpoint=best"): "only the weights of step 1",
    }.items():
        refused = cli("export", f"--workdir={elsewhere}", *flags)
        assert refused.status == 2 and cause in refused.err


@pytest.mark.parametrize("workdir", ["model.safetensors", "new.safetensors", "builtin:explorer"])
def test_training_takes_no_file_or_builtin_for_its_folder(elsewhere, exported, workdir):
    with pytest.raises(InputError, match="needs a folder"):
        maze_jax.train("configs/seq.py", workdir=workdir)
    assert list(Path().iterdir()) == [elsewhere] and elsewhere.read_bytes() == exported.read_bytes()


def test_damage_anywhere_in_the_file_is_refused_by_name(elsewhere):
    whole = elsewhere.read_bytes()
    header_end = 8 + len(whole[8 : 8 + int.from_bytes(whole[:8], "little")].rstrip())
    places = [*range(0, header_end, 37), *range(header_end + 8, len(whole), 997), len(whole) - 1]
    flipped = [whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :] for at in places]
    for content in [b"", whole[:100], whole[:-1], whole + b"\n", whole.replace(b"\n", b"\r\n"), b"<html>", *flipped]:
        elsewhere.write_bytes(content)
        with pytest.raises(InputError, match=r"model\.safetensors"):
            maze_jax.load_run(elsewhere)


def test_a_file_that_is_missing_foreign_or_newer_says_so(elsewhere, monkeypatch):
    safetensors.numpy.save_file({"weight": np.zeros(3)}, "foreign.safetensors")
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 2)
        maze_jax.load_run(elsewhere).export("newer.safetensors")
    config = maze_jax.load_run(elsewhere).config
    rewrite(elsewhere, config=config | {"model": config["model"] | {"width": 16}})
    for name, cause in {
        "missing": "does not exist",
        "foreign": "not a model that maze-jax exported",
        "newer": "format version 2",
        "model": "does not fit",
    }.items():
        with pytest.raises(InputError, match=rf"{name}\.safetensors.*{cause}"):
            maze_jax.load_run(f"{name}.safetensors")


@pytest.mark.parametrize("key", ["model", "data"])
def test_code_that_a_file_names_is_not_imported_without_trust(elsewhere, cli, key):
    Path("named_by_file.py").write_text("open('imported', 'w').close()")
    config = json.loads(json.dumps(maze_jax.load_run(elsewhere).config))
    config[key] = {"model": {"name": "named_by_file:Model"}, "data": {"families": ["named_by_file:draw"]}}[key]
    rewrite(elsewhere, config=config)
    run = f"--workdir={elsewhere}"
    for words in (
        ("eval", run),
        ("show", run),
        ("play", f"--player={elsewhere}"),
        ("report", elsewhere, "--plot=a.png"),
    ):
        refused = cli(*words)
        assert refused.status == 2 and "--trust_code" in refused.err
    assert cli("report", elsewhere).status == 0
    assert not Path("imported").exists() and "named_by_file" not in sys.modules


def test_a_model_of_one_s_own_opens_with_trust_and_only_with_the_same_code(tmp_path, monkeypatch):
    config = config_for("seq", {"model.name": "tests.world.own_models:Small", "data.eval_size": 4})
    run = maze_jax.load_run(untrained_run(tmp_path / "run", config))
    file = tmp_path / "own.safetensors"
    assert "does not hold the code" in run.export(file).message
    with pytest.raises(InputError, match="--trust_code"):
        maze_jax.load_run(file)
    chex.assert_trees_all_equal(maze_jax.load_run(file, trust_code=True).weights, run.weights)

    contents = ModelFile(epath.Path(file)).contents
    other_weights = {name: 2 * array for name, array in contents.groups["weights"].items()}
    write_model(epath.Path(file), contents._replace(groups={**contents.groups, "weights": other_weights}))
    with pytest.raises(InputError, match="now computes something else"):
        maze_jax.load_run(file, trust_code=True)


def test_a_player_is_exported_and_loaded(tmp_path):
    maze_jax.load_run("builtin:explorer").export(tmp_path / "player.safetensors")
    player = maze_jax.load_player(tmp_path / "player.safetensors")
    builtin = maze_jax.load_player("builtin:explorer")
    assert type(player) is type(builtin)
    np.testing.assert_array_equal(player.trained_layouts, builtin.trained_layouts)
