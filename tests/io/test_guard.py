"""No output may be an input, in the library too, and however the input was named."""

import os
from pathlib import Path

import pytest

import maze_jax
from maze_jax.api.outputs import new_file, output_folder
from maze_jax.io.guard import outputs_guarded
from maze_jax.runs.folder import RunFolder
from tests.support import RIVER_MAP, config_for, position_record, write_lines


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def nothing_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for folder in ("maps", "shards", "links", "base", "elsewhere"):
        Path(folder).mkdir()
    Path("maps/a.txt").write_text(RIVER_MAP)
    write_lines(Path("pool.jsonl"), [position_record()])
    write_lines(Path("shards/shard-00000-of-00001.jsonl"), [position_record()])
    Path("links/pool.jsonl").symlink_to("../pool.jsonl")
    Path("to_maps").symlink_to("maps")
    os.link("pool.jsonl", "twin.jsonl")
    Path("my_mazes.py").write_text("raise SystemExit")
    Path("base/model.safetensors").write_text("weights")
    before = contents()
    yield
    os.chdir(tmp_path)
    assert {path: content for path, content in contents().items() if path.parts[0] != "run"} == before


@pytest.mark.parametrize(
    ("family", "out", "shard_size"),
    [
        ("files:pool.jsonl", "pool.jsonl", None),
        ("files:pool.jsonl", "twin.jsonl", None),
        ("files:links", "pool.jsonl", None),
        ("files:pool.jsonl", "links/pool.jsonl", None),
        ("files:p*.jsonl", "part.jsonl", None),
        ("files:maps", "to_maps/new.jsonl", None),
        ("files:shards", "shards", 2),
        ("files:shards/shard-00000-of-00001.jsonl", "shards", 2),
        ("files:maps", "maps", 2),
        ("files:maps", "maps/shards", 2),
        ("files:maps/a.txt", "to_maps", 2),
        ("2x3-keys", "maps", 2),
        ("my_mazes:make", "my_mazes.py", None),
    ],
)
def test_generating_neither_replaces_nor_joins_nor_hides_its_mazes(family, out, shard_size):
    with pytest.raises(maze_jax.InputError, match="output"):
        maze_jax.generate_records(out, family, 5, shard_size=shard_size, overwrite=True)


def test_bundles_are_not_written_among_the_mazes_that_they_come_from():
    with pytest.raises(maze_jax.InputError, match="is an input"):
        maze_jax.generate_records("to_maps", "files:maps", 5, task="bundle", overwrite=True)


def test_a_stream_into_the_pool_is_refused():
    with Path("pool.jsonl").open("ab") as stream, pytest.raises(maze_jax.InputError, match="is an input"):
        maze_jax.generate_records(stream, "files:pool.jsonl", 5)


def test_a_run_may_not_be_trained_into_its_data():
    with pytest.raises(maze_jax.InputError, match="is an input"):
        maze_jax.train("configs/seq.py", "shards/run", {"data.train_files": "shards"})


@pytest.mark.parametrize(
    ("task", "keys", "out"),
    [
        ("seq", {"data.train_files": "pool.jsonl"}, "twin.jsonl"),
        ("seq", {"data.train_files": "links"}, "pool.jsonl"),
        ("seq", {"data.valid_files": "shards"}, "shards/errors.jsonl"),
        ("seq", {"data.families": "files:maps/*.txt-4step"}, "maps/a.txt"),
        ("alphamaze_sft", {"model.pretrained": "base"}, "base/model.safetensors"),
        ("alphamaze_grpo", {"model.from_run": "sft", "grpo.reward": "my_mazes:pay"}, "my_mazes.py"),
    ],
)
def test_what_a_run_was_made_from_is_an_input_from_any_folder(task, keys, out):
    folder = RunFolder(Path("run").absolute())
    folder.begin(config_for(task, keys), {})
    os.chdir("elsewhere")
    with outputs_guarded():
        new_file("../errors.jsonl", overwrite=True)
        output_folder("../base/export", "*.safetensors")
        folder.read().inputs.check()
        new_file(f"../{out}", overwrite=True)
        with pytest.raises(maze_jax.InputError, match="is an input"):
            folder.read().inputs.check()
