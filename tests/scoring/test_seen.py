"""A score names its split, says what the run trained on, and has an interval whose unit is the layout."""

import json
import shutil

import jax
import numpy as np
import pytest

import maze_jax
from maze_jax.config.families import Family
from maze_jax.env.maze import pad_maze
from maze_jax.env.splits import Split
from maze_jax.env.stages.table import STAGE_CONFIGS
from maze_jax.scoring.intervals import TOO_FEW_LAYOUTS, mean_interval
from maze_jax.scoring.overlap import layout_labels
from maze_jax.training.task import make_task
from maze_jax.trees import stack, take
from maze_jax.world.answers import POSITION
from maze_jax.world.data.dataset import load_dataset
from maze_jax.world.data.own_worlds import open_families
from maze_jax.world.data.stream import Stream
from maze_jax.world.data.walks import layout_splits, walk_fingerprints, walk_layouts
from maze_jax.world.scores.seen import Contents, TrainedLayouts
from tests.env.plain_rivers import winnable_maps
from tests.support import RIVER_MAP, config_for, position_record, untrained_run, write_lines

FAMILIES = ("3x3-keys-1step", "3x4-rivers-1step", "4x4-varied-1step", "4x4-mixed-1step")
SMALL = {"model.name": "tests.world.own_models:Small", "steps": 2, "batch_size": 2, "optimizer.name": "adamw"}


def corridor(number):
    """A record on a layout of its own for each number below 64. Its move is always blocked."""
    between = "+" + "".join("---+" if number >> bit & 1 else "   +" for bit in range(6)) + "   +"
    border = "+" + "---+" * 7
    lines = [border, "| S" + " " * 25 + "|", between, "|" + " " * 28, border]
    return position_record("\n".join(lines), ["up"], "<POS>(0, 0)</POS>")


def walks_of(records):
    return load_dataset(records, POSITION).walks


def test_a_label_is_of_the_layout_alone_and_never_changes():
    maze = maze_jax.parse_map(RIVER_MAP)
    moved_key = maze_jax.parse_map(RIVER_MAP.replace("K    ", "    K"))
    walled = maze_jax.parse_map(RIVER_MAP.replace("| S   v", "| S | v"))
    labels = layout_labels(stack([maze, moved_key, walled])).tolist()
    assert labels[0] == labels[1] != labels[2]
    assert layout_labels(stack([pad_maze(maze, (9, 5))])).tolist() == [labels[0]] == [5043717336078852067]


@pytest.mark.slow
def test_on_the_stream_the_training_layouts_of_its_families_are_seen_and_no_others():
    families = tuple(map(Family.parse, FAMILIES))
    train, test = (Stream(families, "seq").first(1000, 0, split) for split in (Split.TRAIN, Split.TEST))
    assert len(set(walk_layouts(train))) == len({each.layout for each in walk_fingerprints(train)})
    assert TrainedLayouts.of_stream(families).contains(train).all()
    assert not TrainedLayouts.of_stream(families).contains(test).any()
    others = [Family.parse(name) for name in ("3x3-keys", "3x4-keys", "4x4-pits")]
    assert TrainedLayouts.of_stream(others).contains(train).tolist() == [True, False, False, False] * 250


def test_a_stage_s_layouts_are_those_with_its_mechanics():
    river = walks_of([position_record()]).maze
    for config in STAGE_CONFIGS.values():
        assert Contents.of_stage(config).contains(river).tolist() == [config.systems.rivers.enabled]


def test_of_a_pool_only_its_own_training_layouts_are_seen(tmp_path):
    records = [corridor(number) for number in range(64)]
    pool = write_lines(tmp_path / "pool.jsonl", records[:32])
    trained = TrainedLayouts.of_stream(open_families([Family.parse(f"files:{pool}")]))
    walks = walks_of(records)
    expected = (layout_splits(walks) == Split.TRAIN) & (np.arange(64) < 32)
    assert 0 < expected.sum() < 32
    assert TrainedLayouts.among(trained.as_asset()).contains(walks).tolist() == expected.tolist()


@pytest.mark.slow
def test_a_fixed_generated_set_is_seen_and_the_rest_of_its_stream_is_not():
    task = make_task(config_for("seq", {"data.families": FAMILIES, "data.size": 8}))
    walks = Stream(task.splits.families("families"), "seq").first(40, 0, Split.TRAIN)
    expected = np.isin(walk_layouts(walks), walk_layouts(take(walks, slice(8))))
    assert 8 <= expected.sum() < 20
    assert task.seen_mask(walks, is_generated=False).tolist() == expected.tolist()


@pytest.fixture(scope="module")
def on_files(tmp_path_factory):
    """A run whose test file is a copy of its validation file. Two of those six layouts are in training."""
    folder = tmp_path_factory.mktemp("on_files")
    files = {
        "data.train_files": write_lines(folder / "train.jsonl", map(corridor, range(4))),
        "data.valid_files": write_lines(folder / "valid.jsonl", map(corridor, range(2, 8))),
        "data.test_files": shutil.copy(folder / "valid.jsonl", folder / "copy.jsonl"),
    }
    run = maze_jax.train("configs/seq.py:byte", folder / "run", SMALL | files)
    (folder / "train.jsonl").unlink()
    return run


@pytest.mark.slow
def test_records_on_trained_layouts_are_counted_and_the_others_scored_apart(on_files):
    guesses = on_files.predict([corridor(number) for number in range(2, 8)])
    records = [corridor(number) | {"target": guess} for number, guess in zip(range(2, 8), guesses, strict=True)]
    records[0]["target"] = "<POS>(1, 1)</POS>" if guesses[0] != "<POS>(1, 1)</POS>" else "<POS>(0, 0)</POS>"
    scores = maze_jax.load_run(on_files.workdir, trust_code=True).evaluate(records)
    assert (scores.split, scores.records, scores.accuracy, scores.seen_records) == ("given", 6, 5 / 6, 2)
    assert (scores.unseen.records, scores.unseen.accuracy) == (4, 1)
    assert "trained on the layouts of 2 of the 6 records" in str(scores)
    own = on_files.evaluate([corridor(0)] * 6).to_dict()
    assert (own["seen_records"], own["unseen"]) == (6, None)


@pytest.mark.slow
def test_validation_is_never_called_a_test(on_files):
    result = on_files.result.to_dict()
    assert (result["split"], result["seen_records"], result["test"]) == ("valid", 2, None)
    assert "no test score" in str(on_files.result) and "Test:" not in str(on_files.result)
    assert on_files.evaluate().split == "valid"
    with pytest.raises(maze_jax.InputError, match="no test records apart from its validation records"):
        on_files.evaluate(split="test")


def test_a_run_without_a_record_of_its_layouts_reads_them_from_unchanged_files_only(tmp_path):
    train = write_lines(tmp_path / "train.jsonl", [corridor(0)])
    config = config_for("seq", {"data.train_files": train})
    facts = {"data": "files", "data_digest": load_dataset([train], POSITION).digest() + ", generator 1"}
    walks = walks_of([corridor(0), corridor(1)])
    assert make_task(config, {}, facts).seen_mask(walks, is_generated=False).tolist() == [True, False]
    assert make_task(config, {}, {"imported_from": "model.pt"}).seen_mask(walks, is_generated=False) is None
    write_lines(train, [corridor(1)])
    assert make_task(config, {}, facts).seen_mask(walks, is_generated=False) is None


@pytest.mark.parametrize("content", [b"", b"[]", b'{"labels": "AAAA"}', b'{"boards": [{"size": [1]}]}'])
def test_a_damaged_record_is_refused(content):
    with pytest.raises(maze_jax.InputError, match=r"trained_layouts\.json is damaged"):
        TrainedLayouts.among({"trained_layouts.json": content})


def scored_by_layout(right, repeats):
    """Foreign scores, which need no compiling, of answers that are right or wrong on whole layouts."""
    records = [corridor(number) for number in range(len(right))] * repeats
    answers = [{"prediction": f"<POS>(0, {int(not each)})</POS>"} for each in right] * repeats
    return maze_jax.score_predictions(answers, records, foreign=True)


def test_repeating_the_layouts_does_not_narrow_the_interval():
    right = [True, True, False, True, False, True]
    scores = scored_by_layout(right, 50)
    assert (scores.split, scores.records, scores.layouts) == ("given", 300, 6)
    assert scores.interval == pytest.approx(mean_interval(right))


def test_too_few_layouts_give_no_interval_and_the_reason():
    scores = scored_by_layout([True, False, True], 50)
    assert (
        json.loads(json.dumps(scores.to_dict())).items() >= {"interval": None, "no_interval": TOO_FEW_LAYOUTS}.items()
    )
    assert TOO_FEW_LAYOUTS in str(scores)


def test_scores_without_subsets_print_one_table():
    assert str(scored_by_layout([True] * 6, 1)).count("\n| ---") == 1


@pytest.mark.slow
def test_a_win_rate_is_over_distinct_mazes_that_can_be_won(tmp_path, monkeypatch):
    from maze_jax.env import paths
    from maze_jax.world.playing import games

    maps = list(winnable_maps(6, side=3))
    train = write_lines(
        tmp_path / "train.jsonl", [position_record(text, target="<POS>(0, 0)</POS>") for text in maps[:2]]
    )
    run = maze_jax.load_run(untrained_run(tmp_path / "run", config_for("seq", {"data.train_files": train})))

    def imagine(predictor, parameters, mazes):
        """Exact, except that it is lost in the first maze."""
        tables = np.array(jax.vmap(paths.transitions)(mazes))
        tables[layout_labels(mazes) == layout_labels(mazes)[0]] = -1
        return tables

    monkeypatch.setattr(games, "imagine", imagine)
    keyless = maps[5].replace("K", " ")
    played = run.play([*maps, maps[0], maps[0], keyless])
    assert (len(played.games), played.repeats, played.unwinnable, played.winnable) == (9, 2, 1, 6)
    assert (played.split, played.win_rate) == ("given", 5 / 6)
    assert played.interval == pytest.approx(mean_interval(np.arange(6) > 0))
    assert (played.seen_records, played.unseen.records, played.unseen.accuracy) == (2, 4, 1)
    assert run.play([keyless] * 9).win_rate is None
    boat = maze_jax.parse_map(maps[0]).replace(boat=maze_jax.env.Gear.of((0, 0)))
    with pytest.raises(maze_jax.InputError, match="maze 2: the maze has a boat"):
        run.play([maps[1], boat])
