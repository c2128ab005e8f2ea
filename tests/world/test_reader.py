import bz2
import gzip
import io
import json
import lzma
import sys

import chex
import pytest

from maze_jax.errors import InputError
from maze_jax.io import reader
from maze_jax.world.answers import POSITION
from maze_jax.world.data.dataset import load_dataset
from maze_jax.world.data.records import parse_record
from tests.support import position_record, write_lines

LINE = json.dumps(position_record())


def lines_read(*paths):
    return [place.line for place, _ in reader.read(map(str, paths), parse_record)]


def test_files_as_people_save_them_give_the_same_walks(shared):
    outcomes = json.loads((shared / "inputs/expected.json").read_text())
    same = [name for name, outcome in outcomes.items() if outcome.startswith("the same")]
    assert len(same) == 12
    chex.assert_trees_all_equal(*(load_dataset([str(shared / "inputs" / name)], POSITION).walks for name in same))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("unknown-action", "line 3: unknown action 'jump'"),
        ("no-player", "line 3: the map has no S"),
        ("two-players", "line 3: the map has two S"),
        ("unknown-symbol", "line 3: unknown symbol 'Q'"),
        ("missing-map-line", "line 3: a line of the map is missing"),
        ("cut-off", "line 3: the record is cut off"),
        ("no-targets", "line 1: the target is missing"),
        ("empty", "the file has no records"),
        ("lfs-pointer", "Git LFS pointer"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(name, cause, shared):
    with pytest.raises(InputError, match=f"{name}.jsonl.*{cause}"):
        load_dataset([str(shared / f"inputs/{name}.jsonl")], POSITION)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{LINE}\n{LINE[:40]}\n{LINE}\n", "line 2: the record is cut off"),
        (f"{LINE}\n{{'input': 1}}\n", "line 2: the record is not valid JSON"),
        (f"[{LINE},\n{LINE}", "the array is cut off"),
        (f"[{LINE}]\n{LINE}", "more text after the array"),
        ("[" * 100_000, "nested too deeply"),
        ("3\n", "must be a JSON object"),
        ('{"input": 3}', "must be a string"),
        ('{"prompt": ""}', "neither an 'input' nor a 'trace' key, nor AlphaMaze's 'Prompt'; its keys are .'prompt'"),
        (json.dumps(position_record(actions=())), "0 actions"),
        (json.dumps(position_record(target="(1, 2")), "not a position"),
        (json.dumps({"trace": position_record()["input"]}), "needs a <START>"),
        (gzip.compress(LINE.encode())[:-12], "compressed data is cut off"),
        (b'{"input": "\xff\xfe\xfa"}', "line 1: this is not UTF-8"),
        (f"{LINE}\n".encode() * 3000 + '{"note": "é"}'.encode("latin-1"), "line 3001: this is not UTF-8"),
        (json.dumps(position_record(target=f"<POS>{' ' * 300_000}x</POS>")), "not a position"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_broken_records_are_refused(content, cause, tmp_path):
    (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=cause):
        lines_read(tmp_path / "file")


def test_lines_are_counted_across_buffers_and_in_arrays(tmp_path):
    (tmp_path / "long").write_text(f"{LINE}\n\n" * 5000)
    assert lines_read(tmp_path / "long") == list(range(1, 10_000, 2))
    (tmp_path / "array").write_text(json.dumps([position_record()] * 3000, indent=1))
    assert lines_read(tmp_path / "array") == list(range(2, 12_000, 4))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compression_is_known_by_the_content(compress, tmp_path):
    (tmp_path / "file").write_bytes(compress(f"{LINE}\n{LINE}".encode()))
    assert lines_read(tmp_path / "file") == [1, 2]
    (tmp_path / "unpacked.gz").write_text(LINE)
    assert lines_read(tmp_path / "unpacked.gz") == [1]


@pytest.mark.parametrize("before", ["", "[", f"{LINE}\n"], ids=["first", "in an array", "later"])
def test_an_endless_record_is_refused(before, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_RECORD_CHARACTERS", 1 << 19)
    (tmp_path / "file").write_text(before + '{"input": "' + "x" * (1 << 22))
    with pytest.raises(InputError, match="longer than"):
        lines_read(tmp_path / "file")


def test_an_array_on_one_line_is_read_wherever_a_buffer_ends_and_its_fault_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_RECORD_CHARACTERS", 1 << 19)
    awkward = json.dumps(position_record() | {"more": [-float("inf"), "\U0001f600", False, -1.5e-10]})
    (tmp_path / "file").write_text("[" + ",".join([awkward] * 15_000) + "]")  # It fills the buffer several times.
    assert lines_read(tmp_path / "file") == [1] * 15_000
    (tmp_path / "file").write_text(f"[{LINE}, {{oops}}" + f", {LINE}" * 10_000 + "]")
    with pytest.raises(InputError, match="not valid JSON"):
        lines_read(tmp_path / "file")


def test_home_globs_folders_and_standard_input(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(LINE.encode())))
    write_lines(tmp_path / "é a[1].jsonl", [position_record()])
    write_lines(tmp_path / "b.jsonl", [position_record()] * 2)
    assert lines_read("~/é a[1].jsonl") == lines_read("-") == [1]
    assert lines_read("~/*.jsonl") == lines_read(tmp_path) == [1, 2, 1]
    with pytest.raises(InputError, match="no such file"):
        lines_read("~/*.json")
