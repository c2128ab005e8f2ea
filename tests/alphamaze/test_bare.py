"""One maze as plain text, as people paste it."""

import random

import chex
import pytest

import maze_jax
from maze_jax.alphamaze.text.bare import parse_bare_puzzle
from maze_jax.alphamaze.text.parse import parse_puzzle
from maze_jax.env import Action, Tile
from maze_jax.errors import InputError
from maze_jax.text.maps import parse_map
from tests.support import RIVER_MAP, SNAKE

DRAWN = "#######\n#SXXXX#\n#####X#\n#    E#\n# #####\n#     #\n#######"
PASSAGES = "00-01 02-01 02-12 11-12 10-11 10-20 21-20 21-22"
LISTED = "<ADJLIST_START> {} <ADJLIST_END> <ORIGIN_START> (0,0) <ORIGIN_END> <TARGET_START> (1,2) <TARGET_END>".format(
    " ".join("({},{}) <--> ({},{}) ;".format(*pair.replace("-", "")) for pair in PASSAGES.split())
)


@pytest.mark.parametrize(
    "text",
    [
        f"<|start_header_id|>user<|end_header_id|>\n{SNAKE}<|eot_id|><|start_header_id|>assistant<|end_header_id|>",
        f"<\uff5cUser\uff5c>MAZE:\n{SNAKE}<\uff5cAssistant\uff5c><think>\n{SNAKE.replace('origin', 'right')}",
        f"[INST] {SNAKE} [/INST] <|right|></s>",
        SNAKE.replace("<|", "<| ").replace("_wall", "_ wall").replace("1-1", "1 -\n1"),
        DRAWN,
        "```\n" + DRAWN.replace("\n", " \r\n  ") + "\n```",
        LISTED + " <PATH_START>",
        LISTED.replace("(", "( ").replace(",", " , ").replace("; <ADJLIST_END>", "; (0,0) <XX> (1,0) <ADJLIST_END>"),
    ],
    ids=range(8),
)
def test_each_form_gives_the_same_puzzle(text, cli, tmp_path):
    chex.assert_trees_all_equal(parse_bare_puzzle(text).puzzle, parse_puzzle(SNAKE))
    (tmp_path / "maze").write_text(text)
    assert cli("show", tmp_path / "maze", "--json").json["map"].split("\n")[3] == "|         T |"


def test_a_path_is_read_and_so_is_the_map_that_solve_prints(cli, tmp_path):
    path = " <PATH_START> (0,0) (0,1) (0,2) (1,2) <PATH_END>"
    assert parse_bare_puzzle(LISTED + path).moves == [Action.RIGHT, Action.RIGHT, Action.DOWN]
    (tmp_path / "maze").write_text(SNAKE)
    chex.assert_trees_all_equal(
        parse_bare_puzzle(cli("show", tmp_path / "maze").out.split("\n\n")[0]).puzzle, parse_puzzle(SNAKE)
    )


@pytest.mark.parametrize(
    "frame", ["<MAP>\n{}\n</MAP>\n", "<MAP>{}</MAP>", "```text\n{}\n```", "Level 3:\n{}\n\nS = you, K = key"]
)
def test_a_map_is_found_in_its_frame(frame, caplog):
    assert maze_jax.show(frame.format(RIVER_MAP)).map == RIVER_MAP
    assert ("not read: 'Level 3: S = you" in caplog.text) == ("Level" in frame)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{RIVER_MAP}\n\n{RIVER_MAP}", "more than one map"),
        (RIVER_MAP.rpartition("\n")[0] + "\nThe end", "a line of the map is missing"),
        (SNAKE.replace("<|1-0|>", "<|eot_id|><|1-0|>"), r"'<\|eot_id\|>' stands before cell \(1, 0\)"),
        (SNAKE.replace("up_left_wall", "up left wall"), r"cell \(1, 0\) has 'upleftwall'"),
        (DRAWN.replace("E", " "), "needs one E"),
        (DRAWN.replace("# #####", "# ####"), "line 5 .* has 6 characters"),
        (LISTED.replace("(0,1) ;", "(1,1) ;", 1), "are not neighbours"),
        (LISTED.replace("(1,2) <TARGET_END>", "(1,999999) <TARGET_END>"), "larger than the limit"),
        (LISTED.partition("<TARGET_START>")[0], "lack <TARGET_START>"),
        ("A maze", "there is no maze"),
    ],
    ids=range(10),
)
def test_a_fault_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_bare_puzzle(text)


@pytest.mark.parametrize("text", [RIVER_MAP, f"<MAP>\n{RIVER_MAP}\n</MAP>", SNAKE, DRAWN, LISTED], ids=range(5))
def test_any_one_character_change_is_read_or_refused(text):
    parse = parse_map if "+---+" in text else parse_bare_puzzle
    chance, outcomes = random.Random(0), set()
    for at in range(len(text)):
        for new in ["", *chance.sample("+-| SKTEXm<>^v019#(),;\n\r\t\0é\u2028", 8)]:
            for changed in (text[:at] + new + text[at + 1 :], text[:at] + new + text[at:]):
                try:
                    found = parse(changed)
                except InputError:
                    outcomes.add("refused")
                else:
                    outcomes.add(_size(found))
    assert outcomes >= {"refused", _size(parse(text))}
    assert len(outcomes) == 2 or text is LISTED  # Only there does one digit give the size.


def _size(found):
    return (found.puzzle.maze if hasattr(found, "puzzle") else found).canvas


@pytest.mark.parametrize(
    ("line", "hidden", "other"),
    [
        ("| >   S   >   >   m |", Tile.RIVER + Action.RIGHT, "m"),
        ("|     m   <   S   < |", Tile.RIVER + Action.LEFT, "m"),
        ("| >   S | >   >   m |", Tile.MOUTH, None),
    ],
)
def test_a_player_in_mid_river_stands_on_an_arrow_and_the_doubt_is_named(line, hidden, other, caplog):
    wall = "+---" * 5 + "+"
    maze = parse_map(f"{wall}\n{line}\n{wall}")
    assert maze.tiles[*maze.start] == hidden and (f"may hide {other}" in caplog.text) == bool(other)
