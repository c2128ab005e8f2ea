"""Each stated limit holds from both sides."""

import gzip
import json

import chex
import pytest

from maze_jax.config.families import MAX_ACTIONS
from maze_jax.errors import InputError
from maze_jax.io import opening, reader
from maze_jax.io.chunks import chunks
from maze_jax.text.map_text import MAX_SIDE
from maze_jax.world.answers import POSITION
from maze_jax.world.data import dataset
from maze_jax.world.data.dataset import load_dataset, make_dataset
from maze_jax.world.data.records import parse_record
from maze_jax.world.data.stacking import parse_each_size
from tests.support import RIVER_MAP, position_record, write_lines


def room(rows, columns):
    wall, cells = "+---" * columns + "+", "|" + "    " * (columns - 1) + "   |"
    text = "\n".join([wall, *[cells, wall] * rows]).replace("|   ", "| S ", 1)
    return position_record(text, target="<POS>(0, 0)</POS>")


def nested(levels):
    return position_record() | {"more": json.loads("[" * (levels - 1) + "]" * (levels - 1))}


@pytest.mark.parametrize(
    ("make", "limit", "cause"),
    [
        (lambda side: room(side, 2), MAX_SIDE, "256 cells a side"),
        (lambda side: room(2, side), MAX_SIDE, "256 cells a side"),
        (lambda count: position_record(actions=["up"] * count), MAX_ACTIONS, "100,000"),
        (nested, reader.MAX_NESTING, "100 levels"),
    ],
)
def test_a_record_at_a_limit_is_read_and_one_beyond_it_is_refused(make, limit, cause, tmp_path):
    file = write_lines(tmp_path / "file", [position_record(), make(limit)])
    assert len(load_dataset([file], POSITION)) == 2
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        load_dataset([write_lines(file, [position_record(), make(limit + 1)])], POSITION)


def test_endless_blank_space_and_a_gzip_bomb_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_RECORD_CHARACTERS", 1 << 20)
    monkeypatch.setattr(opening, "FREE_EXPANSION", 2 << 20)
    (tmp_path / "blank").write_bytes(gzip.compress(b"\n" * (3 << 19)))
    with pytest.raises(InputError, match="in a row are blank"):
        load_dataset([tmp_path / "blank"], POSITION)
    padded, plain = (json.dumps(position_record() | {"more": "x" * size}) + "\n" for size in (1 << 19, 0))
    (tmp_path / "bomb").write_bytes(gzip.compress(padded.encode() * 32))
    with pytest.raises(InputError, match="expands over 400 times"):
        load_dataset([tmp_path / "bomb"], POSITION)
    (tmp_path / "honest").write_bytes(gzip.compress(plain.encode() * 20_000))
    assert len(load_dataset([tmp_path / "honest"], POSITION)) == 20_000


def test_a_table_that_padding_would_blow_up_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_DATASET_BYTES", 1 << 20)
    small = [position_record()] * 100
    assert len(load_dataset([write_lines(tmp_path / "file", small)], POSITION)) == 100
    with pytest.raises(InputError, match=r"largest board \(50x50\)"):
        load_dataset([write_lines(tmp_path / "file", [room(50, 50), *small])], POSITION)


def test_a_record_too_large_for_the_model_is_refused_before_the_rest_is_padded_to_it(tmp_path):
    file = write_lines(tmp_path / "file", [*[position_record()] * 3000, room(200, 200), *[position_record()] * 3000])
    sizes = []

    def check(table):
        sizes.append(table.walks.maze.sides.nbytes)
        if (row := table.walks.maze.size[:, 0].argmax()) and table.walks.maze.size[row, 0] > 9:
            raise InputError(table.source(row))

    with pytest.raises(InputError, match="line 3001"):
        make_dataset(reader.objects([file]), POSITION, check=check)
    assert max(sizes) < 16 << 20


def test_parts_of_different_shapes_make_the_same_table_as_one(tmp_path, monkeypatch):
    file = write_lines(tmp_path / "file", [room(2, 7), position_record(actions=["up"] * 9), room(6, 2)])
    whole = load_dataset([file], POSITION)
    monkeypatch.setattr(dataset, "_MAX_PART_BYTES", 1)
    chex.assert_trees_all_equal(load_dataset([file], POSITION).walks, whole.walks)


def test_large_records_come_in_small_chunks(tmp_path):
    file = write_lines(tmp_path / "file", [room(200, 200)] * 20)
    sizes = [len(records) for _, records in chunks(reader.read([file], parse_record), parse_each_size)]
    assert sum(sizes) == 20 and max(sizes) < 10


def test_the_first_fault_of_a_file_is_the_one_named(tmp_path, cli):
    looping, playerless = position_record(RIVER_MAP.replace(">   v", ">   <")), room(9, 9)
    playerless["input"] = playerless["input"].replace("| S", "|  ")
    file = write_lines(tmp_path / "file", [room(9, 9), looping, playerless, position_record(actions=["jump"])])
    assert "line 2: the river at" in cli("check", file).err
    with pytest.raises(InputError, match="line 2: the river at"):
        load_dataset([file], POSITION)
