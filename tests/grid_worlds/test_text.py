"""Level files and records, as people save them."""

import gzip

import pytest

from maze_jax import InputError
from maze_jax.grid_worlds import Sokoban, Switches, read_levels
from maze_jax.grid_worlds.boards import parse_boards
from maze_jax.grid_worlds.levels import parse_levels, stack_levels
from maze_jax.grid_worlds.records import Record, parse_record, stack_records, to_rows

FIRST = ("  #### ", "###  ##", "#+$* $#", "#  .  #", "#######")
SECOND = ("#####", "#@$.#", "#####")
A, B = "\n".join(FIRST), "\n".join(SECOND)
CLEAN = f"; 1\n{A}\n\n; 2\n{B}\n"


def xml(separator):
    levels = [separator.join(["<Level>", *(f"<L>{row}</L>" for row in rows), "</Level>"]) for rows in (FIRST, SECOND)]
    return separator.join(['<?xml version="1.0"?><SokobanLevels><Title>No. #1</Title>', *levels, "</SokobanLevels>"])


SAVED = {
    "clean": CLEAN.encode(),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "latin-1 title": f"Niveau n° 1\n{A}\nAuthor: É. #2\n{B}".encode("latin-1"),
    "stripped and indented": "".join(f"    {line.rstrip()}\n" for line in CLEAN.splitlines()).encode(),
    "trailing spaces": CLEAN.replace("\n", "  \n").encode(),
    "dashes": f"{A.replace(' ', '-')}\n\n{B}".encode(),
    "underscores and letters": f"{A.translate(str.maketrans(' +$*', '_PbB'))}\n\n{B.replace('@', 'p')}".encode(),
    "from a page": f"```\n{A.replace(' ', chr(160))}\n```\n### Level 2 ###\n{B}".encode(),
    "rules and numbers": f"##########\n\n#1\n{A}\n# 2.\n{B} ; the end".encode(),
    "run lengths": b"2-4#|3#2-2#|#+$*-$#|\n#2-.2-#|7#\n\n5#|#@$.#|5#",
    "quoted board": f"{A}\nComment:\n#@$#\nComment-End:\n{B}\nComment:\n".encode(),
    "slc": xml("\n  ").encode(),
    "slc on one line": xml("").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_gives_the_same_levels(form, tmp_path):
    (tmp_path / "levels").write_bytes(SAVED[form])
    assert [to_rows(level, Sokoban.symbols) for level in read_levels(tmp_path / "levels")] == [FIRST, SECOND]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title: none", "there is no Sokoban level"),
        (CLEAN.replace("#  .  #", "#  x  #"), "line 5: the row has the unknown symbol 'x'"),
        (CLEAN.replace("  #### ", "\t#### "), "line 2: the row has a tab"),
        (f"{A}\n{B}", "the level at line 1: it has 2 players.*blank line missing"),
        (CLEAN[:-6], "the level at line 9: its walls do not enclose the player"),
        (B.replace(".", " "), "1 boxes and 0 goals"),
        (B.replace("@", " "), "0 players"),
        ("999999999#|#@$.#", "larger than the limit of 256"),
    ],
)
def test_a_bad_level_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        parse_levels(text)


def test_smaller_levels_are_padded_with_walls():
    stack = stack_levels(parse_levels(CLEAN))
    assert to_rows(stack[1], Sokoban.symbols) == ("#######", "#@$.###", *["#######"] * 3)


def test_other_worlds_boards_stand_between_empty_lines_or_in_tags():
    for text in ("@a\r\n  \r\nA\r\n\r\n@b\r\n", "<MAP>\n@a\n\nA\n</MAP>\n<MAP>@b</MAP>"):
        boards = parse_boards(text, Switches())
        assert [to_rows(board, Switches.symbols) for board in boards] == [("@a", "  ", "A "), ("@b",)]


RECORD = Record(("    ", " @$ "), ("right", "up"), ("  @ ", "   $"))


def test_a_record_is_written_in_the_released_form_and_read_back():
    fields = {
        "input": "<MAP>\n    \n @$ \n</MAP>\n<ACT>right</ACT>\n<ACT>up</ACT>",
        "target": "<MAP>\n  @ \n   $\n</MAP>",
    }
    assert RECORD.to_fields() == fields
    assert parse_record(fields) == RECORD


def test_stripped_lines_and_windows_line_ends_change_no_record():
    saved = {key: "\r\n".join(map(str.rstrip, text.upper().split("\n"))) for key, text in RECORD.to_fields().items()}
    assert parse_record(saved) == RECORD


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input": "@$ "}, "the input does not begin with a <MAP> block"),
        ({"input": "<MAP>\n@\n</MAP>"}, "must have 1 to 100,000 <ACT> blocks"),
        ({"input": "<MAP>\n@\n</MAP>\n<ACT>up"}, "but found '<ACT>up'"),
        ({"input": "<MAP>\n\t@\n</MAP>"}, r"row 0 of the map has '\\t'"),
        ({"input": "<MAP>" + "#\n" * 999 + "</MAP>"}, "larger than the limit of 256"),
        ({"target": "<POS>(1, 2)</POS>"}, "the target does not begin with a <MAP> block"),
        ({"target": "<MAP>\n@\n</MAP>"}, "has 2 rows, but the target has 1"),
        ({"target": "<MAP>\n@\n x\n</MAP>"}, r"record 1: cell \(1, 1\) has 'x', but the symbols are"),
        ({"input": "<MAP>\n@\n$\n</MAP><ACT>jump</ACT>"}, "'jump' is not an action: they are up, down, left, right"),
    ],
)
def test_a_bad_record_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        stack_records([parse_record(RECORD.to_fields() | changes)], Sokoban.symbols, Sokoban.actions)
