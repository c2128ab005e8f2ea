"""Folders and globs yield each record file once, and name what they pass over."""

import gzip
import json
from pathlib import Path

import pytest

import maze_jax
from maze_jax.errors import InputError
from maze_jax.io import reader
from maze_jax.io.finding import find_files
from tests.support import RIVER_MAP, position_record

RECORDS = ["UP.JSONL", "array.json", "deep/er/lines.jsonl.gz", "plain.jsonl", "stream.ndjson"]
OTHERS = {"._plain.jsonl": b"\0\5\x16\7", "info.json": b'{"rows": 5}', "manifest.json": b"[]", "notes.md": b"# Mazes"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set/deep/er").mkdir(parents=True)
    line = json.dumps(position_record()).encode()
    for name in RECORDS:
        Path("set", name).write_bytes(
            {".gz": gzip.compress(line), ".json": b"[" + line + b"]"}.get(Path(name).suffix, line)
        )
    for name, content in OTHERS.items():
        Path("set", name).write_bytes(content)
    return [f"set/{name}" for name in RECORDS]


@pytest.mark.parametrize("given", ["set", "set/", "set/**", "set/**/*", "se?", "set/*"])
def test_every_record_file_is_found_and_the_rest_is_named(given, folder, caplog):
    assert find_files([given]) == folder and len(list(reader.objects([given]))) == 5
    assert all(name in caplog.text for name in OTHERS if not name.startswith("."))


def test_a_file_is_read_once_however_it_is_named(folder, caplog):
    Path("link.jsonl").symlink_to("set/plain.jsonl")
    Path("set/deep/loop").symlink_to("..")
    assert find_files(["set/plain.jsonl", "./set/plain.jsonl", "link.jsonl"]) == ["set/plain.jsonl"]
    assert "read once: 'link.jsonl'" in caplog.text
    assert find_files(["set", "set/*.jsonl"]) == folder


@pytest.mark.parametrize(
    ("text", "cause"),
    [("#####\r\n#S E#\r\n#####", "0.txt: this is a drawing"), ("Hi", "0.txt: there is no map")],
)
def test_a_folder_without_mazes_is_refused_for_what_its_files_hold(text, cause, tmp_path):
    (tmp_path / "0.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        maze_jax.read_mazes(tmp_path)


def test_two_stars_go_down(folder):
    assert find_files(["**/*.jsonl*"]) == ["set/deep/er/lines.jsonl.gz", "set/plain.jsonl"]


def test_a_manifest_names_no_file_outside_its_folder(folder):
    shards = [{"file": "../plain.jsonl", "sha256": ""}]
    Path("set/deep/manifest.json").write_text(json.dumps({"format_version": 1, "shard_size": 1, "shards": shards}))
    with pytest.raises(InputError, match="is not the name of a file in set/deep"):
        find_files(["set"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PAR1\x15\0\xff", "the Parquet data is cut off or damaged"),
        (gzip.compress(b"ARROW1\0\0"), "not UTF-8 or UTF-16 text"),
        (b"PK\3\4\0", "not UTF-8 or UTF-16 text"),
        (b"input,target\na,b", "not CSV"),
        (RIVER_MAP.encode(), "a maze as bare text"),
        (b"#####\n#S E#\n#####", "a maze as bare text"),
        (b'{"format": "labyrinth.bundle.v2"}', "a file of the game engine"),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_another_format_is_refused(content, cause, cli, tmp_path):
    (tmp_path / "file").write_bytes(content)
    refused = cli("check", tmp_path / "file")
    assert refused.status == 2 and cause in refused.err
