"""Bundles, pools of files, generators of one's own, and another simulator's records."""

import copy
import json
import random
import re
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import maze_jax
from examples import one_way_doors
from maze_jax import InputError
from maze_jax.env import Maze, Side, Split, Tile, split_of
from maze_jax.text.map_checks import count_misread
from maze_jax.text.maps import draw_map
from maze_jax.trees import take
from maze_jax.world.data.maze_files import stack_mazes
from tests.env.plain_rivers import winnable_maps
from tests.support import RIVER_MAP, ROOT, as_flags, position_record, read_lines, write_lines


def pit(after, cycle, index):
    return [{"name": "pit", "next": after, "cycle_id": cycle, "idx_in_cycle": index}]


def river(flow):
    return [{"name": "river", "kind": "body" if flow else "mouth", "flow": flow}]


BUNDLE = {
    "format": "labyrinth.bundle.v1",
    "config": {"metadata": {"max_steps": 33}},
    "generated": {
        "board": {
            "n": 3,
            "m": 6,
            "exit_edge": {"cell": [2, 2], "dir": "down"},
            "walls": [[[0, 4], [0, 5]], [[0, 5], [0, 4]]],
            "features": {
                **{"0,1": pit([1, 4], 1, 0), "1,4": pit([0, 1], 1, 1), "0,3": [{"name": "key"}]},
                **{"1,0": pit([0, 5], 0, 0), "0,5": pit([1, 2], 0, 1), "1,2": pit([1, 0], 0, 2)},
                **{f"2,{column}": river("right" if column < 5 else None) for column in range(6)},
                "1,1": [{"name": "treasure"}],
            },
        },
        "start": {"pos": [0, 0], "has_key": False, "grenades": 0, "blown": []},
        "goal": {
            "must_exit_after_treasure": False,
            "require_key_for_treasure": False,
            "require_exit_key_to_leave": False,
        },
    },
}
DRAWN = """\
+---+---+---+---+---+---+
| S   1       K     | 2 |
+   +   +   +   +   +   +
| 1   T   3       2     |
+   +   +   +   +   +   +
| >   >   >   >   >   m |
+---+---+   +---+---+---+"""
SMALL = {"steps": 2, "model.width": 8, "model.layers": 1, "optimizer.name": "adamw", "data.eval_size": 8}


def written(path, bundle):
    path.write_text(json.dumps(bundle, indent=2))
    return path


def test_a_bundle_keeps_its_cycles_of_pits_apart(tmp_path, cli):
    maze = take(maze_jax.read_mazes(file := written(tmp_path / "maze.json", BUNDLE)), 0)
    assert maze_jax.render_map(maze) == DRAWN
    entries = {(0, 0, 3): [1, 4], (0, 4, 1): [0, 1], (0, 0, 1): [0, 5], (1, 5, 0): [1, 2], (1, 3, 2): [1, 0]}
    for (*cell, action), end in (entries | {(1, 1, 1): [2, 3]}).items():
        state = maze_jax.initial_state(maze).replace(position=np.int32(cell))
        assert maze_jax.step(maze, state, action)[0].position.tolist() == end
    assert cli("show", file, "--actions=right", "--json").json["cells"] == [[0, 0], [1, 4]]
    with pytest.raises(InputError, match="does not say which pits pair up"):
        maze_jax.parse_map(DRAWN)


def test_the_sample_files_of_the_game(shared):
    maze = take(maze_jax.read_mazes(shared / "reports/engine-bundle.json"), 0)
    assert maze_jax.render_map(maze) == "+---+---+---+\n| S |     K |\n+   +   +   +\n|         T |\n+   +---+---+"
    with pytest.raises(InputError, match=r"two-pit-cycles\.txt: .*which pits pair up"):
        maze_jax.read_mazes(shared / "reports/two-pit-cycles.txt")


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("board features 0,2", [{"name": "boat"}], "config.systems.boats.enabled is not true"),
        ("board features 2,0", [*river("right"), {"name": "boat"}], "has a river and a boat"),
        ("board features 2,1", [{"name": "river", "kind": "body"}], r"body at \(2, 1\) has no flow"),
        ("board features 2,5", [{"name": "river", "kind": "mouth", "flow": "up"}], "has a flow"),
        ("board features 0,2", [{"name": "grenade_pack", "count": 2}], "has grenades"),
        ("board features 0,2", [{"name": "dragon"}], "a feature named 'dragon'"),
        ("start flashlight", 3, "a flashlight"),
        ("start has_key", True, "starts with a key"),
        ("goal require_exit_key_to_leave", True, "the maze has none"),
        ("board features 0,2", [{"name": "exit_key"}], "that the exit does not need"),
        ("board features 0,2", [{"name": "key"}], "2 of key"),
        ("board features 0,0", [{"name": "exit_key"}, {"name": "key"}], "may hold one thing"),
        ("board features 9,9", [{"name": "exit_key"}], "off the 3x6 board"),
        ("board features here", [], "not a cell"),
        ("board features 1,4", pit([1, 0], 1, 1), "must form cycles"),
        ("board features 1,4", pit([0, 2], 1, 1), "must form cycles"),
        ("board features 2,5", [], "ends without a mouth"),
        ("board walls", [[[0, 0], [0, 1]]], "a one-way wall"),
        ("board walls", [[[0, 0], [2, 2]]], "not neighbours"),
        ("board exit_edge dir", "up", "not off the board"),
        ("board n", 10**9, "<= 256"),
        ("start pos", [0, 3], "starts on the key"),
        ("start pos", "middle", r"generated\.start\.pos"),
    ],
)
def test_a_bundle_outside_our_rules_is_refused_with_the_cause(path, value, cause, tmp_path):
    *groups, key = path.split()
    part = (bundle := copy.deepcopy(BUNDLE))["generated"]
    for group in groups:
        part = part[group]
    part[key] = value
    with pytest.raises(InputError, match=rf"maze\.json, line 1: .*{cause}"):
        maze_jax.read_mazes(written(tmp_path / "maze.json", bundle))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("walls", "Walls"), ("features", "feature"), ("max_steps", "maxSteps"), ("config", "Config"), ("goal", "goals")],
)
def test_a_misspelt_key_of_a_bundle_is_refused_by_name(right, wrong, tmp_path):
    (tmp_path / "maze.json").write_text(json.dumps(BUNDLE).replace(f'"{right}"', f'"{wrong}"'))
    with pytest.raises(InputError, match=f"'{wrong}' should be spelt '{right}'"):
        maze_jax.read_mazes(tmp_path / "maze.json")


def test_a_bundle_that_was_edited_by_hand(tmp_path):
    (file := tmp_path / "maze.json").write_text(json.dumps(BUNDLE).replace('"n": 3', '"n": 3.0'))
    assert maze_jax.render_map(take(maze_jax.read_mazes(file), 0)) == DRAWN
    file.write_text("// mine\n" + json.dumps(BUNDLE))
    with pytest.raises(InputError, match="not valid JSON: a bundle begins"):
        maze_jax.read_mazes(file)


def test_a_folder_gives_its_mazes_of_every_form_in_order(tmp_path, caplog):
    (tmp_path / "a.txt").write_text(RIVER_MAP.replace("\n", "\r\n"), "utf-16")
    write_lines(tmp_path / "c.jsonl", [position_record()] * 2)
    written(tmp_path / "b.json", BUNDLE)
    (tmp_path / "notes.txt").write_text("Drawn in May.")
    mazes = maze_jax.read_mazes(tmp_path)
    assert [maze_jax.render_map(take(mazes, row)) for row in range(4)] == [RIVER_MAP, DRAWN, RIVER_MAP, RIVER_MAP]
    assert len(mazes.start) == 4 and "notes.txt" in caplog.text


@pytest.fixture
def pool(tmp_path):
    (folder := tmp_path / "pool").mkdir()
    for number, text in enumerate([*winnable_maps(30, side=4), *winnable_maps(30, side=3)]):
        (folder / f"{number}.txt").write_text(text)
    return folder


def maps_in(file):
    return {record["input"].split("</MAP>")[0][6:-1] for record in read_lines(file)}


@pytest.mark.slow
def test_a_pool_is_walked_and_split_as_our_families_are(pool, tmp_path):
    files = {split: tmp_path / f"{split}.jsonl" for split in ("train", "valid", "test")}
    for split, file in files.items():
        maze_jax.generate_records(file, f"files:{pool}", 1000, split=split, horizon=3)
    assert sorted(text for file in files.values() for text in maps_in(file)) == sorted(
        x.read_text() for x in pool.iterdir()
    )
    audited = maze_jax.audit(files["train"], [files["valid"], files["test"]])
    assert (audited.shared_layouts, audited.label_errors, audited.train_label_errors) == (0, 0, 0)
    with pytest.raises(InputError, match=r"too few layouts to fill the \w+ split: of 1 mazes"):
        for split in ("train", "test"):
            maze_jax.generate_maze(jax.random.key(0), f"files:{pool}/0.txt", split)
    written(pool / "cycles.json", BUNDLE)
    with pytest.raises(InputError, match="several cycles of pits"):
        maze_jax.generate_records(tmp_path / "more.jsonl", f"files:{pool}", 1)


@pytest.mark.parametrize(("start", "in_doubt"), [((0, 1), 1), ((1, 2), 0), ((0, 0), 0)])
def test_a_start_may_hide_only_what_the_map_gives_away(start, in_doubt):
    mazes = stack_mazes([maze_jax.parse_map(RIVER_MAP).replace(start=np.int32(start))])
    assert count_misread(mazes, np.asarray(jax.jit(jax.vmap(draw_map))(mazes))) == in_doubt


def corridors(key):
    """A 2x8 board without an exit, whose rows are parted by random walls."""
    parted = jnp.where(jax.random.bernoulli(key, 0.5, (8,)), Side.WALL, Side.OPEN)
    sides = jnp.zeros((2, 8, 4), int).at[:, 1:, 2].set(Side.OPEN).at[:, :-1, 3].set(Side.OPEN)
    sides = sides.at[0, :, 1].set(parted).at[1, :, 0].set(parted)
    return Maze(sides, np.zeros((2, 8)), np.array([2, 8]), np.array([0, 1]), np.zeros((9, 2)))


@pytest.mark.slow
def test_a_run_mixes_a_pool_a_generator_and_a_family_and_is_held_to_them(pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    families = ["files:pool", f"{__name__}:corridors", "2x3-keys"]
    settings = SMALL | {"data.families": families, "data.horizons": [2], "data.eval_size": 9}
    run = maze_jax.train("configs/seq.py", tmp_path / "run", settings)
    assert {name: part.records for name, part in run.result.test.by_part.items()} == dict.fromkeys(families, 3)
    assert run.result.test.by_family["2x8-keys"].records == 3
    monkeypatch.chdir(pool)
    assert maze_jax.load_run(run.workdir).evaluate().to_dict() == run.result.test.to_dict() | {"step": 2}
    assert maze_jax.show(run=run, family="files:pool").map in [file.read_text() for file in pool.iterdir()]
    monkeypatch.chdir(tmp_path)
    (pool / "0.txt").unlink()
    with pytest.raises(InputError, match=r"the run's pool files:pool: .*differ"):
        maze_jax.load_run(run.workdir).evaluate()
    with pytest.raises(InputError, match="a run on other data"):
        maze_jax.train("configs/seq.py", run.workdir, settings | {"steps": 3})


def lopsided(key):
    return (maze := corridors(key)).replace(sides=maze.sides.at[0, 0, 3].set(Side.WALL))


def dry_river(key):
    return corridors(key).replace(tiles=np.eye(2, 8) * (Tile.RIVER + 3))


def one_layout(key):
    return corridors(jax.random.key(0))


def on_the_host(key):
    return corridors(jax.random.key(int(jax.random.randint(key, (), 0, 9))))


def flat(key):
    return corridors(key).replace(start=np.int32(0))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("lopsided", "the same from both sides"),
        ("dry_river", "ends without a mouth"),
        ("one_layout", "too few layouts"),
        ("on_the_host", "failed under jax.jit"),
        ("flat", r"start has shape \(\)"),
        ("river", "failed under jax.jit|must give a Maze"),
        ("BUNDLE", "must be a function"),
        ("absent", "cannot load"),
    ],
)
def test_a_faulty_generator_is_refused_with_the_cause(name, cause):
    with pytest.raises(InputError, match=cause):
        for split in ("train", "test"):
            maze_jax.generate_maze(jax.random.key(0), f"{__name__}:{name}", split)


@pytest.mark.slow
def test_a_generator_inside_a_run_folder_needs_trust(learnt, tmp_path, monkeypatch):
    folder = shutil.copytree(learnt, tmp_path / "run")
    (folder / "sly.py").write_text("raise SystemExit")
    described = json.loads((folder / "run.json").read_text())
    described["config"]["data"]["eval_families"] = ["sly:make"]
    written(folder / "run.json", described)
    monkeypatch.syspath_prepend(folder)
    with pytest.raises(InputError, match="would run the code of sly:make"):
        maze_jax.load_run(folder)


@pytest.fixture
def doors(tmp_path):
    chance = random.Random(0)
    return write_lines(tmp_path / "doors.jsonl", [one_way_doors.record(chance) for _ in range(60)])


def test_an_unknown_symbol_is_an_error_that_names_the_key(doors, cli, tmp_path):
    icy = write_lines(tmp_path / "icy.jsonl", [position_record(RIVER_MAP.replace("K", "~"))])
    for file in (doors, icy):
        outcome = cli("--config=configs/seq.py", f"--config.data.train_files={file}", f"--workdir={tmp_path / 'run'}")
        assert outcome.status == 2 and "unknown symbol" in outcome.err and "--config.data.foreign" in outcome.err
    audited = cli("audit", "--train", doors, icy, "--valid", icy, "--foreign", "--json").json
    assert (audited["shared_records"], audited["train_records"], audited["label_errors"]) == (1, 61, None)
    answers = write_lines(tmp_path / "answers.jsonl", [{"prediction": each["target"]} for each in read_lines(doors)])
    scores = cli("eval", f"--predictions={answers}", f"--data={doors}", "--foreign", "--json").json
    assert (scores["accuracy"], scores["baselines"]) == (1, {}) and "left out" in scores["note"]


@pytest.mark.parametrize(
    ("old", "new", "cause"), [("K", "é", "printable ASCII"), ("S", " ", "one S"), ("| S ", "|S  ", "middle of a cell")]
)
def test_a_foreign_map_must_still_be_on_our_grid(old, new, cause):
    with pytest.raises(InputError, match=cause):
        maze_jax.audit([record := position_record(RIVER_MAP.replace(old, new))], [record], foreign=True)


@pytest.mark.slow
def test_a_transformer_trains_on_foreign_records_with_a_holdout(doors, cli, tmp_path):
    settings = {"data.foreign": True, "data.train_files": doors, "data.length_groups": 1, "model.heads": 1} | SMALL
    words = "--config=configs/seq.py:byte", f"--workdir={tmp_path / 'run'}", *as_flags(settings), "--json"
    assert "or config.data.holdout" in cli(*words).err
    result = cli(*words, "--config.data.holdout").json
    assert 0 < result["records"] < 20 and (result["split"], result["seen_records"], result["test"]) == (
        "valid",
        0,
        None,
    )


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_the_example_learns_its_doors_and_nothing_falls_back_on_our_rules(tmp_path, cli, caplog):
    run = one_way_doors.main(tmp_path, steps=500, training_records=4000)
    scores = run.result.test
    assert scores.accuracy > 0.9 and "Wrong labels" not in caplog.text and "left out" in run.result.note
    assert (scores.baselines, scores.by_event, scores.distinct_cells, scores.layouts) == ({}, {}, None, 400)
    door = "+---+---+\n| S {}   |\n+---+---+"
    assert run.predict([position_record(door.format(way)) for way in "><"]) == [
        "<POS>(0, 1)</POS>",
        "<POS>(0, 0)</POS>",
    ]
    assert run.belief(position_record(door.format(">"), target=None)).argmax() == 1
    assert "needs our rules" in cli("report", run.workdir, f"--plot={tmp_path / 'plot.png'}").err
    for words in ("eval --certify", "eval --family=3x3-keys", "eval --suite", "probe", "show", "play"):
        outcome = cli(*words.split(), f"--workdir={run.workdir}")
        assert outcome.status == 2 and "needs our rules" in outcome.err, words


@pytest.mark.slow
def test_the_manual_s_generator_works_under_jit(tmp_path, monkeypatch):
    [program] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/worlds.md").read_text(), re.DOTALL)
    (tmp_path / "my_worlds.py").write_text(program)
    monkeypatch.syspath_prepend(tmp_path)
    draw = jax.jit(jax.vmap(lambda key: maze_jax.generate_maze(key, "my_worlds:open_water", "test")))
    mazes = draw(jax.random.split(jax.random.key(0), 20))
    assert not np.any(mazes.sides == Side.WALL) and np.all(jax.jit(jax.vmap(split_of))(mazes) == Split.TEST)
