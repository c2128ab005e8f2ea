"""The game's stages as families, and writing bundles."""

import json

import chex
import jax
import numpy as np
import pytest

import maze_jax
from maze_jax import Gear, InputError
from maze_jax.api.bundles import write_bundles
from maze_jax.config.families import Family
from maze_jax.env import Split
from maze_jax.env.maze import plain_maze
from maze_jax.env.stages import STAGES, bundle_settings, stage_mazes
from maze_jax.text.bundle_writer import bundle_of
from maze_jax.text.bundles import parse_bundle
from maze_jax.trees import take
from maze_jax.world.data.family_mazes import family_mazes, open_whole
from maze_jax.world.data.own_worlds import check_drawable, open_families, open_pinned_world, open_world, pins_of
from maze_jax.world.data.stream import Stream
from tests.support import RIVER_MAP

BOAT = "EXTENDED/boat/STAGE-01-4x4"


def with_a_boat(key):
    return maze_jax.parse_map("+---+---+---+\n| S   K     |\n+---+   +---+").replace(boat=Gear.of((0, 2)))


def with_a_boat_on_the_key(key):
    return with_a_boat(key).replace(boat=Gear.of((0, 1)))


def test_a_stage_is_a_family_and_no_code():
    family = Family.parse("stage:CLASSIC/EASY/rivers+pits/4x5-3step")
    assert (family.name, family.horizon, family.path) == ("stage:CLASSIC/EASY/rivers+pits/4x5", 3, "")
    assert not Family.parse("stage:scored").is_code and Family.parse("stage:a/0005.json").path == "a/0005.json"


def test_bundles_are_read_back_as_the_same_mazes_and_settings(tmp_path):
    write_bundles(tmp_path, "stage:scored", 106, seed=3)
    chex.assert_trees_all_equal(maze_jax.read_mazes(tmp_path), stage_mazes("scored", 106, seed=3))
    for name, file in zip(STAGES, sorted(tmp_path.iterdir())[:53], strict=False):
        chex.assert_trees_all_equal(bundle_settings(json.loads(file.read_text())), STAGES[name])


def test_the_command_writes_bundles_and_takes_no_option_of_records(tmp_path, cli):
    words = "generate", "--task=bundle", f"--family=stage:{BOAT}", "--count=2", "--split=test", f"--out={tmp_path}"
    assert "--horizon does not apply" in cli(*words, "--horizon=3").err
    assert cli(*words).status == 0
    chex.assert_trees_all_equal(maze_jax.read_mazes(tmp_path), stage_mazes(BOAT, 2, "test"))


def test_walks_in_stages_have_the_fields_of_any_other_walk():
    names = ["stage:CLASSIC/EASY/pits/4x4", "2x3-keys", "stage:EXTENDED/flashlight/STAGE-02-4x5"]
    stream = Stream(open_families([Family.parse(name).for_task("seq", 3) for name in names]), "seq")
    maze = jax.eval_shape(stream.walk, jax.random.key(0), 0, 0).maze
    assert (maze.canvas, maze.flashlight, maze.budget) == ((4, 5), None, None)


def test_the_games_own_bundles_are_written_as_the_game_wrote_them(shared):
    for file in (shared / "game/packs").rglob("*.json"):
        bundle = json.loads(file.read_text())
        bundle["generated"]["board"]["walls"].sort()
        assert bundle_of(parse_bundle(bundle))["generated"] == bundle["generated"]


def test_any_maze_with_an_exit_can_be_a_bundle():
    maze = maze_jax.parse_map(RIVER_MAP)
    again = parse_bundle(bundle_of(maze))
    chex.assert_trees_all_equal(plain_maze(again), maze)
    assert again.budget == 100
    with pytest.raises(InputError, match="no exit"):
        bundle_of(maze_jax.parse_map("+---+---+\n| S   K |\n+---+---+"))


def test_a_folders_bundles_are_replaced_only_when_asked_and_nothing_else_is(tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    write_bundles(tmp_path, f"stage:{BOAT}", 3)
    first = (tmp_path / "0000.json").read_bytes()
    with pytest.raises(InputError, match=r"0000\.json exists"):
        write_bundles(tmp_path, f"stage:{BOAT}", 2, seed=1)
    assert (tmp_path / "0000.json").read_bytes() == first
    write_bundles(tmp_path, f"stage:{BOAT}", 2, seed=1, overwrite=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["0000.json", "0001.json", "notes.json"]
    assert (tmp_path / "0000.json").read_bytes() != first


@pytest.mark.parametrize("family", ["files:{}", "stage:{}/0000.json"])
def test_bundles_are_not_written_over_those_that_they_come_from(tmp_path, family):
    write_bundles(tmp_path, f"stage:{BOAT}", 2)
    before = [file.read_bytes() for file in sorted(tmp_path.iterdir())]
    with pytest.raises(InputError, match="input"):
        write_bundles(tmp_path, family.format(tmp_path), 1, seed=1, overwrite=True)
    assert [file.read_bytes() for file in sorted(tmp_path.iterdir())] == before


def test_families_take_turns_and_one_named_twice_does_not_repeat():
    names = [f"stage:{BOAT}", "stage:CLASSIC/EASY/pits", f"stage:{BOAT}"]
    drawn = family_mazes(open_whole(names, Split.TRAIN), 5, Split.TRAIN, 0)
    assert drawn.names == [BOAT, "CLASSIC/EASY/pits/4x4", BOAT, BOAT, "CLASSIC/EASY/pits/4x6"]
    assert drawn.mazes.budget.tolist() == [50, 65, 50, 50, 110]
    np.testing.assert_array_equal(take(drawn.mazes, [0, 2, 3]).tiles[:, :4, :4], stage_mazes(BOAT, 3).tiles)


def test_a_model_that_reads_maps_is_refused_what_they_do_not_show(tmp_path):
    with pytest.raises(InputError, match=f"stage:scored: its stage {BOAT} has a boat"):
        open_world("stage:scored")
    with pytest.raises(InputError, match="the stage has grenades"):
        open_world("stage:EXTENDED/grenades/STAGE-01-4x4")
    with pytest.raises(InputError, match="several cycles of pits"):
        check_drawable([open_world("stage:CLASSIC/EASY/pits/4x6")])
    write_bundles(tmp_path, f"stage:{BOAT}", 2)
    with pytest.raises(InputError, match=r"files:.*has a boat"):
        open_world(f"files:{tmp_path}")
    assert maze_jax.generate_maze(jax.random.key(0), f"files:{tmp_path}").boat.enabled


def test_a_generators_gear_is_kept_for_the_game_checked_and_never_dropped_in_silence():
    assert open_world(f"{__name__}:with_a_boat", whole=True).generator(jax.random.key(0)).boat.cell.tolist() == [0, 2]
    with pytest.raises(InputError, match="has a boat"):
        open_world(f"{__name__}:with_a_boat")
    with pytest.raises(InputError, match="boat must lie on an empty cell"):
        open_world(f"{__name__}:with_a_boat_on_the_key", whole=True)


def test_a_pools_digest_ignores_the_budget_and_the_flashlight(tmp_path):
    mazes = stage_mazes("EXTENDED/flashlight/STAGE-01-4x4", 2)
    write_bundles(tmp_path / "bundles", "stage:EXTENDED/flashlight/STAGE-01-4x4", 2)
    (tmp_path / "maps").mkdir()
    for row in range(2):
        (tmp_path / f"maps/{row}.map").write_text(maze_jax.render_map(plain_maze(take(mazes, row))))
    assert open_world(f"files:{tmp_path}/bundles").digest == open_world(f"files:{tmp_path}/maps").digest


def test_a_run_finds_its_bundles_settings_from_any_folder_and_notices_a_change(tmp_path, monkeypatch):
    write_bundles(tmp_path, "stage:CLASSIC/EASY/pits/4x4", 1)
    monkeypatch.chdir(tmp_path)
    world = open_world("stage:0000.json")
    assert (world.rows, world.columns, world.digest) == (4, 4, open_world("stage:CLASSIC/EASY/pits/4x4").digest)
    pins = pins_of([world])
    monkeypatch.chdir(tmp_path.parent)
    assert open_pinned_world(pins, "stage:0000.json").digest == world.digest
    write_bundles(tmp_path, "stage:CLASSIC/EASY/pits/5x5", 1, overwrite=True)
    with pytest.raises(InputError, match="differ from those that the run began with"):
        open_pinned_world(pins, "stage:0000.json")
