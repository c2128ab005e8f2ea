"""Parquet files read as their rows would in JSON Lines."""

import gzip

import pytest

from maze_jax.errors import InputError
from maze_jax.io.reader import objects, read, read_one, text_field

arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
ROWS = [{"Prompt": f"maze {n}", "turns": [{"role": "user"}], "Response": "é" if n % 2 else None} for n in range(600)]


@pytest.fixture
def file(tmp_path):
    parquet.write_table(arrow.Table.from_pylist(ROWS), tmp_path / "train-00000-of-00001.parquet", row_group_size=250)
    return tmp_path / "train-00000-of-00001.parquet"


def test_rows_are_records_without_their_nulls(file):
    expected = [{key: value for key, value in row.items() if value is not None} for row in ROWS]
    for name in (file, file.parent, file.parent / "train-*"):
        assert [row for _, row in objects([name])] == expected
    assert read_one(file.rename(file.with_suffix(".bin")), dict, str, 300) == expected[299]


def test_a_refusal_names_the_row(file):
    with pytest.raises(InputError, match=r"parquet, row 1: 'turns' must be a string"):
        list(read([file], lambda fields: text_field(fields, "turns")))


def test_a_file_that_is_cut_off_gzipped_or_empty_is_refused(file):
    whole = file.read_bytes()
    parquet.write_table(arrow.Table.from_pylist(ROWS).slice(0, 0), file)
    cases = {"no records": file.read_bytes(), "cut off or damaged": whole[:-20], "not gzipped": gzip.compress(whole)}
    for problem, content in cases.items():
        file.write_bytes(content)
        with pytest.raises(InputError, match=problem):
            list(objects([file]))
