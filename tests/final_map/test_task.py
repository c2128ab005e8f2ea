import jax
import numpy as np
import pytest

import maze_jax
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.experiments.plan import plan_sweep
from maze_jax.final_map.base import OUTSIDE, Vocabulary
from maze_jax.final_map.walks import WalkSet
from maze_jax.grid_worlds import load_world, split_of_grid
from maze_jax.grid_worlds.records import Record
from maze_jax.training.objective import BatchInputs
from maze_jax.training.task import make_task
from tests.support import config_for, optimised, write_lines


def worm_record(rng, width, length):
    """Another simulator: a worm crawls along a row, and eats the leaves."""
    row = list(rng.choice(["_", "ö"], width))
    place = rng.integers(width)
    row[place] = "w"
    first = "".join(row)
    actions = rng.choice(["West", "East"], length)
    for action in actions:
        row[place] = "_"
        place = np.clip(place + (1 if action == "East" else -1), 0, width - 1)
        row[place] = "w"
    lines = [f"<MAP>\n{first}\n</MAP>", *(f"<ACT>{action}</ACT>" for action in actions)]
    return {"input": "\n".join(lines), "target": f"<MAP>\n{''.join(row)}\n</MAP>"}


def worm_records(seed, count, widths, lengths):
    rng = np.random.default_rng(seed)
    return [worm_record(rng, rng.choice(widths), rng.choice(lengths)) for _ in range(count)]


@pytest.fixture(scope="module")
def worm_run(tmp_path_factory):
    """No walk has only one action, so the model never sees what a single step does."""
    folder = tmp_path_factory.mktemp("worm")
    overrides = {
        "data.train_files": str(write_lines(folder / "train.jsonl", worm_records(0, 1500, (4, 6), (2, 3)))),
        "data.valid_files": str(write_lines(folder / "valid.jsonl", worm_records(1, 32, (6,), (3,)))),
        "steps": 500,
        "model.reach": 1,
        "model.global_width": 0,
    }
    with optimised():
        return maze_jax.train("configs/sokoban.py", folder / "run", overrides)


def test_a_model_learns_from_files_and_is_right_on_larger_maps_and_longer_walks(worm_run):
    assert worm_run.result.test is None
    assert worm_run.result.valid.seen_records > 0
    scores = worm_run.evaluate(worm_records(2, 32, (30,), (100,)))
    assert scores.accuracy == 1
    assert (scores.split, scores.seen_records, scores.nothing_changes) == ("given", 0, 0)


def test_predictions_and_mistakes_keep_the_order_of_the_records(worm_run):
    records = worm_records(3, 8, (6, 30), (3,))
    questions = [{"input": record["input"]} for record in records]
    assert worm_run.predict(questions) == [record["target"] for record in records]

    truth = records[5]["target"]
    records[5]["target"] = truth.replace("w", "_")
    (mistake,) = worm_run.evaluate(records, mistakes=True).mistakes
    assert (mistake.source, mistake.prediction, mistake.target) == ("record 6", truth, records[5]["target"])


def test_frames_are_the_map_after_each_action(worm_run):
    frames = worm_run.frames({"input": "<MAP>\nwööö\n</MAP>\n<ACT>east</ACT>\n<ACT>west</ACT>"})
    assert ["".join(frame[0]) for frame in frames] == ["wööö", "_wöö", "w_öö"]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"input": "<MAP>\nw_\n</MAP>\n<ACT>east</ACT>"}, "record 1: the record has no target"),
        ({"input": "<MAP>\nw?\n</MAP>\n<ACT>east</ACT>", "target": "<MAP>\n_w\n</MAP>"}, r"cell \(0, 1\) has '\?'"),
        ({"input": "<MAP>\nw_\n</MAP>\n<ACT>up</ACT>", "target": "<MAP>\n_w\n</MAP>"}, "'up' is not an action"),
    ],
)
def test_a_record_that_the_model_cannot_score_is_refused(worm_run, record, cause):
    with pytest.raises(InputError, match=cause):
        worm_run.evaluate([record])


def test_a_run_on_files_takes_no_world_from_its_config(worm_run):
    with pytest.raises(InputError, match="trained on files"):
        worm_run.evaluate(count=5)


def test_one_huge_record_among_many_is_refused_before_padding():
    small = Record(("a",), ("x",), ("a",))
    records = [Record(("a",), ("x",) * 100_000, ("a",)), *[small] * 11_000]
    walks = WalkSet.of_records([("", record) for record in records], Vocabulary("a", ("x",)))
    with pytest.raises(InputError, match="100,000 actions, take more than the limit"):
        walks.table()


def test_batches_have_training_layouts_and_one_length_and_no_frames():
    families = ("sokoban-7x7-boxes=2-4step", "sokoban-7x7-boxes=2-3step")
    task = make_task(config_for("final_map", {"data.families": families, "data.min_horizon": 2, "data.eval_size": 4}))
    objective = task.objective()
    world = task.world

    def draw(key):
        walks = objective.draw(BatchInputs(key, None, jax.random.split(key, 2), (), (), None))
        return walks, jax.vmap(lambda grid: split_of_grid(grid, world.symbols, world.layout))(walks.first)

    walks, splits = jax.jit(lambda: jax.lax.map(draw, jax.random.split(jax.random.key(0), 1000)))()
    assert np.all(splits == Split.TRAIN)
    assert np.all(walks.length == walks.length[:, :1])
    shares = [np.array([0, 0, 1 / 4, 1 / 9, last]) for last in (1 / 16, 0)]
    expected = np.mean([share / share.sum() for share in shares], 0)
    np.testing.assert_allclose(np.bincount(walks.length[:, 0]) / 1000, expected, atol=0.04)
    assert walks.frames is None
    assert not np.any(walks.first == OUTSIDE)
    assert not task.splits.trained_on.contains(task.splits.held_out("test").stacks[0][1].first).any()
    assert task.splits.trained_on.contains(np.asarray(walks.first[0])).all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data.families": ()}, "name a world"),
        ({"data.train_files": ("a.jsonl",)}, "needs config.data.valid_files"),
        ({"data.min_horizon": 17}, "has 16 actions"),
        ({"data.families": ("sokoban-2events",)}, "asks for events"),
        ({"model.name": "cellular"}, "must be frame, byte, spatial or module:Class"),
        ({"model.name": "byte", "data.every_frame": True}, "writes only one map"),
        ({"model.name": "spatial", "model.heads": 3}, "4 times the heads"),
    ],
)
def test_a_config_that_cannot_work_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        config_for("final_map", {"data.families": ("sokoban",)}, changes)


def test_a_stored_split_is_refused_once_the_users_world_gives_other_walks(monkeypatch):
    config = config_for("final_map", {"data.families": ("maze_jax.grid_worlds:Sokoban-7x7-boxes=2-4step",)})
    provenance = make_task(config).splits.describe()
    assert len(make_task(config, provenance=provenance).splits.held_out("test")) == 256
    monkeypatch.setattr("maze_jax.final_map.splits.load_world", lambda name: load_world("sokoban-7x7-boxes=3"))
    with pytest.raises(InputError, match="now gives other test walks"):
        make_task(config, provenance=provenance).splits.held_out("test")


def test_a_users_world_and_model_count_as_code_to_trust():
    changes = {"data.families": ("sokoban", "mine:Ice-5x5"), "model.name": "mine:Model"}
    assert config_for("final_map", changes).user_code({}) == ["mine:Model", "mine:Ice"]


def test_a_sweep_chooses_only_between_runs_with_the_same_validation_walks():
    over = {"data.horizon": [4, 8]}
    with pytest.raises(InputError, match=r"depend on config\.data\.horizon"):
        plan_sweep("configs/sokoban.py", over=over)
    assert len(plan_sweep("configs/sokoban.py", over=over, overrides={"data.eval_families": "sokoban-16step"})) == 2
