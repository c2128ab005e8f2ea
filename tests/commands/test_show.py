"""`show`, and what its pictures hold."""

import io

import numpy as np
import pytest
from matplotlib.patches import Rectangle
from matplotlib.quiver import Quiver
from PIL import Image

import maze_jax
from maze_jax import InputError, show
from maze_jax.env import Gear, Side, Tile
from maze_jax.trees import stack
from tests.figures import assert_printable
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


CORRIDOR = "+---+---+---+\n| S   K   T |\n+   +---+---+\n|           \n+---+---+---+"
# A boat below the start, and two grenades in the upper right corner.
GEARED = maze_jax.parse_map(RIVER_MAP).replace(
    boat=Gear.of((1, 0)), grenades=Gear.of((0, 3), count=2), flashlight=Gear.of(count=3)
)


def symbols(axes):
    return {text.get_text() for text in axes.texts}


def named(figure):
    return {text.get_text() for text in figure.legends[0].get_texts()}


def arrows(axes):
    """Each arrow as its first cell and its direction, both (row, column)."""
    quivers = [each for each in axes.collections if isinstance(each, Quiver)]
    found = (each for quiver in quivers for each in zip(quiver.Y, quiver.X, quiver.V, quiver.U, strict=True))
    return {((round(y), round(x)), (np.sign(down), np.sign(across))) for y, x, down, across in found}


def test_a_still_has_the_objects_that_were_taken_and_each_move_with_its_direction_and_number():
    axes = show(CORRIDOR, "down,up,right,right,up,left,right").figure().axes[0]
    assert symbols(axes) == {"K", "T", "1", "2", "3", "4+", "5", "6"}
    assert arrows(axes) == {((0, 0), (1, 0)), ((1, 0), (-1, 0)), ((0, 0), (0, 1)), ((0, 1), (0, 1)), ((0, 2), (0, -1))}


def test_a_key_and_a_treasure_leave_the_frames_when_they_are_picked_up():
    scene = show(CORRIDOR, "down,up,right,right,up").replace(beliefs=np.zeros((6, 2, 3)))
    walks = [axes for axes in scene.figure().axes if axes.get_title()]
    assert list(map(symbols, walks)) == [{"K", "T"}] * 3 + [{"T"}, set(), set()]
    locked = show(CORRIDOR.replace("K   T", "T   K"), "right").maze_after(1)
    assert Tile.CHEST in locked.tiles


def test_a_model_s_panels_hold_nothing_of_the_true_maze():
    frames = np.random.default_rng(0).random((2, 3, 4, 5))
    beliefs = np.full((2, 3, 4), 1 / 12)
    figure = show(RIVER_MAP, "right").replace(frames_FHWD=frames, beliefs=beliefs).figure()
    *panels, frame_bar, belief_bar = figure.axes
    assert len(panels) == 6 and all(axes.get_xlabel() == "Column" and "Row" in axes.get_ylabel() for axes in panels)
    for axes in panels:
        drawn = [*axes.collections, *axes.texts, *axes.lines, *axes.patches]
        assert bool(drawn) == axes.get_ylabel().startswith("True walk")
    assert "change" in frame_bar.get_xlabel() and belief_bar.get_xlabel() == "Probability"
    things = {"K: key", "T: treasure", "river, to its mouth ~"}
    assert named(figure) == {"start", "player", "move", "carried by the river", *things}


def test_a_memory_without_geometry_is_not_drawn_on_rows_and_columns():
    scene = show(RIVER_MAP, "right").replace(frames_FHWD=np.ones((2, 1, 7, 3)), frames_lie_on_board=False)
    axes = scene.figure().axes[1]
    assert "Row" not in axes.get_ylabel() and not axes.get_xlabel() and not len(axes.get_xticks())


def test_a_long_walk_with_a_model_fits_a_page():
    scene = show(RIVER_MAP, [0] * 40).replace(beliefs=np.zeros((41, 3, 4)))
    figure = scene.figure()
    titles = [axes.get_title() for axes in figure.axes if axes.get_title()]
    assert_printable(figure)
    assert (len(titles), titles[0], titles[-1]) == (20, "Start", "Action 40: up")
    assert figure.get_suptitle() == "20 of the walk's 41 frames"


def test_a_still_is_printable():
    scene = show(GEARED, "look_right,down,right,right,right,up,bomb_left,left").replace(predicted=(0, 0))
    assert_printable(scene.figure())
    assert b"/Type3" not in scene.picture("pdf")


def test_numbers_that_would_run_into_each_other_are_left_out():
    corridor = "+---+---+---+---+---+---+---+---+\n| S                   K   T      \n+---+---+---+---+---+---+---+---+"
    assert {"1", "2"} < symbols(show(corridor, "right,right").figure().axes[0])
    pacing = ["right", "left"] * 5 + ["right", "right", "up", "left", "right", "up", "right", "up", "left", "left"]
    assert symbols(show(corridor, pacing + ["up", "down", "right", "down"] * 2).figure().axes[0]) == {"K", "T"}


def test_the_predicted_cell_is_marked():
    scene = show(RIVER_MAP, "right")
    [box] = (each for each in scene.replace(predicted=(2, 1)).figure().axes[0].patches if isinstance(each, Rectangle))
    np.testing.assert_allclose(box.get_center(), (1, 2))
    assert "predicted: off the board" in named(scene.replace(predicted=(3, 0)).figure())


def test_the_whole_game_is_drawn():
    scene = show(GEARED, "look_right,down,right,right,right,up,bomb_left,left,bomb_down,down")
    assert scene.cells[[3, -1]].tolist() == [[1, 1], [1, 2]]  # The boat stops the drift, and the bomb opens the wall.
    figure = scene.figure()
    assert {"B", "G"} < symbols(figure.axes[0])
    assert {"B: boat", "G: grenades (2)", "look", "bomb", "blown wall"} < named(figure)
    assert "carried by the river" not in named(figure) and ((0, 2), (1, 0)) in arrows(figure.axes[0])
    assert [scene.maze_after(step).sides[1, 2, 0] for step in (8, 9)] == [Side.WALL, Side.OPEN]
    assert [scene.maze_after(step).boat.cell[0] for step in (1, 2)] == [1, -1]
    with pytest.raises(InputError, match="this maze has no bomb_up"):
        show(GEARED.replace(grenades=None), "BOMB_UP")


@pytest.mark.slow
def test_a_stage_with_a_boat_can_be_shown():
    scene = show(family="stage:EXTENDED/boat/STAGE-01-4x4", horizon=3)
    assert "B" in scene.map and len(scene.actions) == 3


def test_cycles_of_pits_are_told_apart():
    cells = [(0, 2), (0, 3), (2, 0), (2, 1)]
    maze = maze_jax.parse_map(RIVER_MAP)
    tiles = np.zeros_like(maze.tiles)
    tiles[*np.transpose(cells)] = Tile.PIT + np.arange(4)
    leads_to = np.int16([cells[index] for index in (0, 1, 0, 3, 2, 0, 0, 0, 0)])
    scene = show(maze.replace(tiles=tiles, pits=leads_to), "right,right")
    labels = {text.get_text(): text.get_position()[::-1] for text in scene.figure().axes[0].texts}
    assert [labels[name] for name in ("a1", "a2", "b1", "b2")] == cells
    assert "through a pit" in named(scene.figure())


def test_an_animation_has_a_frame_for_each_action_and_the_ending():
    scene = show(CORRIDOR, "right,right,up").replace(ending="Lost")
    animation = Image.open(io.BytesIO(scene.picture("gif")))
    assert animation.n_frames == 5
    yellow = []
    for frame in range(3):
        animation.seek(frame)
        pixels = np.asarray(animation.convert("RGB"), int)
        yellow.append(np.all(np.abs(pixels - (255, 242, 191)) < 8, -1).sum())
    assert yellow[0] > 1.5 * yellow[1] > 4.5 * yellow[2]  # The key's cell, and then the chest's, turn white.


def test_a_game_of_any_length_has_a_still_and_the_protocol_s_longest_has_an_animation(monkeypatch):
    monkeypatch.setattr("maze_jax.reporting.pictures.animation", lambda frames, count: count)
    assert show(CORRIDOR, [0, 1] * 625).picture("gif") == 1251
    scene = show(CORRIDOR, [0, 1] * 1500)
    assert len(arrows(scene.figure().axes[0])) == 2
    with pytest.raises(InputError, match="an animation takes 2,000"):
        scene.picture("gif")


def test_mazes_and_reports_draw_themselves_in_a_notebook():
    maze = maze_jax.parse_map(RIVER_MAP)
    assert maze._repr_png_().startswith(b"\x89PNG") and stack([maze] * 2)._repr_png_() is None
    assert show(maze, [3])._repr_html_().startswith("<img")
    page = maze_jax.check([position_record(target="<POS>(0, 0)</POS>")])._repr_html_()
    assert "record 1: the target is &lt;POS&gt;(0, 0)" in page
