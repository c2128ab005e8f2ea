"""`generate`, `check`, `audit`, `show` and the adapters, with a grid world as the family."""

import io
import json

import chex
import jax
import numpy as np
import pytest
from PIL import Image

import maze_jax
from maze_jax import InputError
from maze_jax.grid_worlds import Sokoban, pictures
from maze_jax.grid_worlds.records import parse_record

ICE = "examples.thin_ice:ThinIce"
SOKOBAN = "sokoban-6x7-boxes=5"
LEVELS = "; 1\n######\n#@ $.#\n######\n\n; 2\n######\n#.$ @#\n######\n"


@pytest.fixture
def levels(tmp_path):
    (tmp_path / "levels.xsb").write_text(LEVELS)
    return tmp_path / "levels.xsb"


def generated(family, count, **options):
    stream = io.BytesIO()
    maze_jax.generate_records(stream, family, count, **options)
    return list(map(json.loads, stream.getvalue().splitlines()))


def test_generated_records_pass_the_check_and_a_wrong_one_is_found(tmp_path, cli):
    file = tmp_path / "ice.jsonl"
    assert cli("generate", f"--family={ICE}", "--count=60", f"--out={file}").status == 0
    assert cli("check", file, f"--family={ICE}").out == "60 records, 0 mismatches\n"
    assert "name the record's world" in cli("check", file).err

    records = list(map(json.loads, file.read_text().splitlines()))
    records[6]["target"] = records[6]["target"].replace("o", ".", 1)
    del records[7]["target"]
    report = maze_jax.check(records, family=ICE)
    assert (report.mismatches, report.without_target, report.first_mismatches[0].line) == (1, 1, 7)
    assert "but the world gives 'o'" in report.first_mismatches[0].problem


def test_audit_finds_shared_layouts_only_within_a_split():
    train = generated(ICE, 60)
    assert maze_jax.audit(train, generated(ICE, 60, split="test"), family=ICE).shared_layouts == 0
    melted = [{"input": record["input"].replace("o", "~", 1)} for record in train]
    report = maze_jax.audit(train, melted, family=ICE)
    assert (report.shared_layouts, report.shared_maps) == (60, 0)


def test_shards_hold_the_same_records_and_resume(tmp_path):
    family = [f"{ICE}-3events", ICE]
    maze_jax.generate_records(tmp_path, family, 700, shard_size=300)
    (tmp_path / "shard-00001-of-00003.jsonl").unlink()
    maze_jax.generate_records(tmp_path, family, 700, shard_size=300)
    lines = [line for shard in sorted(tmp_path.glob("shard-*")) for line in shard.read_text().splitlines()]
    assert list(map(json.loads, lines)) == generated(family, 700)
    assert len(set(lines)) == 700


def test_walks_begin_from_levels_in_turn(levels):
    records = list(map(parse_record, generated(f"{SOKOBAN}-4step", 3, levels=levels)))
    assert [record.first[1] for record in records] == ["#@ $.#", "#.$ @#", "#@ $.#"]
    assert len(records[0].actions) == 4


@pytest.mark.parametrize(
    ("options", "message"), [({"task": "seq"}, "only --task=final_map"), ({"policy": "goal"}, "--policy does not")]
)
def test_a_mazes_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        generated(ICE, 1, **options)


@pytest.mark.parametrize("family", ["sokoban", ICE])
def test_a_task_of_mazes_names_the_task_that_a_grid_world_needs(family):
    with pytest.raises(InputError, match="needs the final_map task"):
        maze_jax.generate_maze(jax.random.key(0), family)


def test_a_map_with_two_players_is_refused():
    with pytest.raises(InputError, match="record 1: the map is no state of Sokoban"):
        maze_jax.check([{"input": "<MAP>\n@@\n</MAP><ACT>up</ACT>"}], family=SOKOBAN)


def test_show_plays_a_level_and_animates_it(levels, tmp_path, cli):
    flags = [f"--family={SOKOBAN}", "--record=2", "--actions=left,LEFT", f"--out={tmp_path}/walk.gif", "--json"]
    assert cli("show", levels, *flags).json["final_map"] == "######\n#*@  #\n######"
    assert Image.open(tmp_path / "walk.gif").n_frames == 3
    assert "add --family=sokoban" in cli("show", levels).err
    with pytest.raises(InputError, match="there is no record 3: the last is 2"):
        maze_jax.show(levels, family=SOKOBAN, record=3)


def test_show_draws_the_first_test_record_with_its_own_actions_or_others():
    scene = maze_jax.show(family=ICE, seed=5)
    [record] = generated(ICE, 1, split="test", seed=5)
    chex.assert_trees_all_equal(maze_jax.show(record, family=ICE).frames, scene.frames)
    chex.assert_trees_all_equal(maze_jax.show(family=ICE, seed=5, actions=scene.actions).frames, scene.frames)
    assert scene.replace(predicted=scene.frames).picture("png").startswith(b"\x89PNG")


def test_each_symbol_has_its_own_tile_and_a_wrong_cell_is_framed():
    grid = np.arange(7)[None]
    plain = pictures.pixels(grid, Sokoban.symbols, Sokoban.colors)
    assert len({tile.tobytes() for tile in np.split(plain, 7, 1)}) == 7
    differs = plain != pictures.pixels(grid, Sokoban.symbols, Sokoban.colors, grid == 2)
    assert [tile.any() for tile in np.split(differs, 7, 1)] == [index == 2 for index in range(7)]
    with pytest.raises(InputError, match="unknown colour 'reddish'"):
        pictures.pixels(grid, Sokoban.symbols, {"$": "reddish"})


def test_gymnasium_wins_a_level_and_truncates_at_the_budget(levels):
    gymnasium = pytest.importorskip("gymnasium")
    from gymnasium.utils.env_checker import check_env

    import maze_jax.gym  # noqa: F401

    check_env(gymnasium.make("MazeJax-v0", family=ICE, pool_size=8, render_mode="rgb_array").unwrapped)
    env = gymnasium.make("MazeJax-v0", family=SOKOBAN, levels=levels, max_steps=2, render_mode="ansi")
    env.reset(options={"maze": 0})
    assert [env.step(3)[1:4] for _ in range(2)] == [(0.0, False, False), (1.0, True, False)]
    assert env.render() == "######\n#  @*#\n######\n"
    env.reset(options={"maze": 1})
    assert [env.step(3)[1:4] for _ in range(2)] == [(0.0, False, False), (0.0, False, True)]


def test_gymnax_wins_one_level_and_truncates_the_other(levels):
    pytest.importorskip("gymnax")
    from maze_jax.gymnax import MazeGymnax

    env = MazeGymnax(SOKOBAN, levels=levels, max_steps=2)
    keys = jax.random.split(jax.random.key(0), 8)
    observations, states = jax.vmap(env.reset)(keys)
    chex.assert_shape(observations, (8, *env.observation_space().shape))
    for _ in range(2):
        _, states, rewards, terminated, truncated, info = jax.vmap(env.step, (0, 0, None))(keys, states, 3)
    is_first = np.asarray(info["maze"]) == 0
    assert 0 < is_first.sum() < 8
    chex.assert_trees_all_equal((rewards == 1, terminated, truncated), (is_first, is_first, ~is_first))
    assert not np.any(states.time)
