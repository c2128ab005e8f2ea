import json
import textwrap

import numpy as np
import pytest

from maze_jax.env import Action, Tile
from maze_jax.errors import InputError
from maze_jax.text.maps import parse_map, render_map
from maze_jax.world.answers import POSITION, SENTENCE
from maze_jax.world.data.dataset import load_dataset
from maze_jax.world.data.jsonl import record_lines
from tests.support import RIVER_MAP


def test_every_released_record_is_written_back_byte_for_byte(shared):
    for folder in ("per_step", "seq", "txt"):
        files = sorted((shared / "agimaze" / folder).glob("*.jsonl"))
        answers = SENTENCE if folder == "txt" else POSITION
        walks = load_dataset(map(str, files), answers).walks
        written = record_lines(walks, answers)
        assert written.splitlines() == b"".join(file.read_bytes() for file in files).splitlines()


def test_unusual_boards_are_drawn_as_they_were_read(shared):
    for file in (shared / "boards").glob("*.jsonl"):
        text = json.loads(file.read_text().splitlines()[0])["input"].split("\n</MAP>")[0].removeprefix("<MAP>\n")
        assert render_map(parse_map(text)) == text


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\n".join(line.rstrip() for line in text.split("\n")),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n" + textwrap.indent(text, "\t  ") + "\n  ",
    ],
)
def test_a_retyped_map_is_the_same_maze(retype):
    assert render_map(parse_map(retype(RIVER_MAP))) == RIVER_MAP


@pytest.mark.parametrize(
    ("line", "hidden"),
    [
        ("| >   >   S         |", Tile.MOUTH),
        ("| >   >   S   m     |", Tile.RIVER + Action.RIGHT),
        ("| >   >   S   m   < |", Tile.MOUTH),
        ("| 1   3   S         |", Tile.PIT + 1),
        ("| 1   2   S         |", Tile.EMPTY),
    ],
)
def test_what_the_player_hides_is_inferred(line, hidden):
    wall = "+---" * 5 + "+"
    assert parse_map(f"{wall}\n{line}\n{wall}").tiles[0, 2] == hidden


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("S", " ", "no S"),
        ("K", "S", "two S"),
        ("K", "Q", r"unknown symbol 'Q' in cell \(0, 2\)"),
        ("K", "é", "unknown symbol"),
        ("K  ", " K ", "misplaced"),
        ("+   +   +---+   +\n", "", "line of the map is missing"),
        ("\n+---+---+---+---+", "", "line of the map is missing"),
        ("K     |", "K      |", "ragged"),
        ("K     |", "K", "2 gaps"),
        ("v   K", "^   K", "off the board"),
        (">   v", ">   ^", "through a wall"),
        (">   v", ">   <", "loops"),
        ("m", " ", "without a mouth"),
        ("K", "3", "pits must be"),
    ],
)
def test_a_bad_map_is_refused_with_the_cause(old, new, cause):
    with pytest.raises(InputError, match=cause):
        parse_map(RIVER_MAP.replace(old, new))


def test_a_mutated_map_is_read_faithfully_or_refused():
    random, read = np.random.default_rng(0), 0
    for _ in range(3000):
        at = random.integers(len(RIVER_MAP))
        text = RIVER_MAP[:at] + random.choice(list("+-| SKEm<>^v12\n")) + RIVER_MAP[at + random.integers(3) :]
        try:
            maze = parse_map(text)
        except InputError:
            continue
        read += 1
        assert render_map(maze).split() == text.split()
    assert read > 50
