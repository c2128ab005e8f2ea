"""`show`, and what its pictures hold."""

import numpy as np
import pytest

import maze_jax
from maze_jax import show
from maze_jax.trees import stack
from tests.support import RIVER_MAP, SNAKE, position_record, write_lines


def test_show_takes_maps_records_and_puzzles(cli, tmp_path):
    (tmp_path / "map").write_text(RIVER_MAP)
    assert cli("show", tmp_path / "map", "--actions=Right, up", "--json").json["cells"] == [[0, 0], [1, 2], [2, 2]]
    assert RIVER_MAP in cli("show", tmp_path / "map").out
    data = write_lines(tmp_path / "data", [position_record(), {"Prompt": SNAKE, "Response": "<|right|>"}])
    assert cli("show", data, "--record=2", f"--out={tmp_path}/a.svg", "--json").json["cells"] == [[0, 0], [0, 1]]
    assert "<svg" in (tmp_path / "a.svg").read_text()
    for flag, cause in {
        "--record=3": "fewer than 3 records",
        "--actions=jump": "unknown action 'jump'",
        f"--out={tmp_path}/a.svg": "--overwrite",
        "--out=a.jpg": "must end in",
    }.items():
        assert cause in cli("show", data, flag).err


def test_actions_below_a_map_are_read():
    assert show(position_record(actions=["up", "left"])["input"]).actions == ["up", "left"]


def symbols(axes):
    return {text.get_text() for text in axes.texts}


@pytest.mark.slow
def test_a_key_and_a_treasure_leave_the_board_when_they_are_picked_up():
    walk = ["down", "up", "right", "right", "up"]
    board = "+---+---+---+\n| S   K   T |\n+   +---+---+\n|           \n+---+---+---+"
    left = [symbols(show(board, walk[:taken]).figure().axes[0]) for taken in (2, 3, 4, 5)]
    assert left == [{"K", "T"}, {"T"}, set(), set()]
    assert symbols(show(board.replace("K   T", "T   K"), "right").figure().axes[0]) == {"K", "T"}  # It is locked.


def test_pictures_have_a_legend_axis_labels_and_colour_bars():
    frames, beliefs = np.random.default_rng(0).random((2, 3, 4, 5)), np.full((2, 3, 4), 1 / 12)
    figure = show(RIVER_MAP, "right").replace(frames_FHWD=frames, beliefs=beliefs).figure()
    *panels, frame_bar, belief_bar = figure.axes
    assert len(panels) == 6 and all(axes.get_xlabel() == "Column" and "Row" in axes.get_ylabel() for axes in panels)
    assert "change" in frame_bar.get_ylabel() and belief_bar.get_ylabel() == "Probability"
    named = {text.get_text() for text in figure.legends[0].get_texts()}
    assert named == {"start", "walk and player", "K: key", "T: treasure", "river, to its mouth ~"}


def test_mazes_and_reports_draw_themselves_in_a_notebook():
    maze = maze_jax.parse_map(RIVER_MAP)
    assert maze._repr_png_().startswith(b"\x89PNG") and stack([maze] * 2)._repr_png_() is None
    assert show(maze, [3])._repr_html_().startswith("<img")
    page = maze_jax.check([position_record(target="<POS>(0, 0)</POS>")])._repr_html_()
    assert "record 1: the target is &lt;POS&gt;(0, 0)" in page
