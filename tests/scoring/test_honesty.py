"""Overlap, trivial predictors, breakdowns, the suite, and other frameworks' predictions."""

import numpy as np
import pytest

from maze_jax.scoring import suite
from maze_jax.training.task import make_task
from maze_jax.world.answers import POSITION
from maze_jax.world.data.dataset import load_dataset
from maze_jax.world.replay import score_baselines
from tests.support import RIVER_MAP, SNAKE, config_for, position_record, read_lines, write_lines

WALLED = RIVER_MAP.replace("| S   v", "| S | v")


def shards(shared, name):
    train, valid = (
        [str(p) for p in sorted(shared.glob(f"agimaze/{name}-rnd-{split}*"))] for split in ("train", "valid")
    )
    return train, valid


@pytest.mark.parametrize(
    ("name", "expected"),
    [("seq/3x3-keys-1step", (1000, 390, 740, 1000)), ("seq/3x4-rivers-8step", (1000, 0, 10, 66))],
)
def test_audit_finds_the_known_overlap_of_the_released_files(name, expected, shared, cli):
    train, valid = shards(shared, name)
    found = cli("audit", f"--train={','.join(train)}", f"--valid={valid[0]}", "--json").json
    assert tuple(found[key] for key in ("records", "shared_records", "shared_maps", "shared_layouts")) == expected


@pytest.mark.slow
def test_audit_finds_nothing_between_our_splits(cli, tmp_path):
    for split in ("train", "test"):
        cli(
            "generate",
            "--family=3x3-keys",
            "--horizon=1",
            "--count=1000",
            f"--split={split}",
            f"--out={tmp_path}/{split}",
        )
    found = cli("audit", f"--train={tmp_path}/train", f"--valid={tmp_path}/test", "--json").json
    assert found["shared_layouts"] == found["shared_maps"] == found["label_errors"] == 0 < found["duplicates"]


def test_audit_tells_inputs_maps_and_layouts_apart(cli, tmp_path):
    same, other_walk = position_record(), position_record(actions=["up"], target="<POS>(0, 0)</POS>")
    moved_key = position_record(RIVER_MAP.replace("K    ", "    K"))
    puzzle, moved_target = {"Prompt": SNAKE}, {"Prompt": SNAKE.replace("target", "blank").replace("blank", "target", 1)}
    train = write_lines(tmp_path / "a,b", [same, same, puzzle])
    valid = write_lines(tmp_path / "c", [same, other_walk, moved_key, moved_key, position_record(WALLED), moved_target])
    found = cli("audit", f"--train={train}", f"--valid={valid}", "--json").json
    assert [found[f"shared_{key}"] for key in ("records", "maps", "layouts")] == [1, 2, 5]
    assert (found["duplicates"], found["train_duplicates"], found["label_errors"]) == (1, 1, 1)
    assert "c, line 5: the target is" in cli("audit", f"--train={train}", f"--valid={valid}").out


def test_training_warns_of_overlap_only_where_there_is_some(tmp_path, caplog):
    train = write_lines(tmp_path / "train", [position_record()])
    other = write_lines(tmp_path / "other", [position_record(WALLED, target="<POS>(0, 0)</POS>")])
    third = write_lines(tmp_path / "third", [position_record(RIVER_MAP.replace("|       | m", "|   |   | m"))])
    files = {"data.train_files": train, "data.valid_files": other}
    make_task(config_for("seq", files, {"data.test_files": third})).objective()
    assert "overlap" not in caplog.text
    make_task(config_for("seq", files, {"data.test_files": train})).objective()
    assert "1 of 1 test records have a layout of the training split" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "predictor", "expected"),
    [("seq/3x3-keys-4step", "ignore_walls", 0.860), ("seq/3x4-rivers-2step", "ignore_rivers", 0.874)],
)
def test_the_trivial_predictors_score_as_known(name, predictor, expected, shared):
    walks = load_dataset(shards(shared, name)[1], POSITION).walks
    assert score_baselines(walks, POSITION)[predictor].mean() == pytest.approx(expected)


@pytest.mark.slow
def test_predictions_from_elsewhere_get_every_breakdown(cli, tmp_path):
    stay = "<POS>(0, 0)</POS>"
    records = [
        position_record(),
        position_record(WALLED, target=stay),
        position_record(actions=["up", "down"], target="<POS>(1, 0)</POS>"),
    ]
    data = write_lines(tmp_path / "data", records)
    answers = write_lines(tmp_path / "answers", [{"prediction": x} for x in (stay, stay, " <POS>(1, 0)</POS>\n")])
    flags = "eval", f"--data={data}", f"--predictions={answers}"
    scores = cli(*flags, "--json", f"--errors={tmp_path}/wrong").json

    def brief(key):
        return {name: (part["records"], part["accuracy"]) for name, part in scores[key].items()}

    assert scores["accuracy"] == 2 / 3 and scores["layouts"] == 2 and "loss" not in scores
    assert scores["baselines"] == {"stay_put": 1 / 3, "ignore_walls": 2 / 3, "ignore_rivers": 2 / 3}
    assert brief("where_wrong") == {"stay_put": (2, 0.5), "ignore_walls": (1, 1), "ignore_rivers": (1, 0)}
    assert brief("by_event") == {"blocked": (2, 1), "drifted": (1, 0)}
    assert brief("by_horizon") == {"1": (2, 0.5), "2": (1, 1)} and list(scores["by_family"]) == ["3x4-rivers"]
    assert [line["source"] for line in read_lines(tmp_path / "wrong")] == [f"{data}, line 1"]
    assert "where ignore rivers is wrong" in cli(*flags).out
    for lines, cause in [
        ([{"prediction": stay}], "has 1 predictions, but --data has 3"),
        ([{"answer": stay}] * 3, "line 1: the record has no 'prediction'"),
        ([{"prediction": "(0, 0)"}] * 3, "no prediction has the tag <POS>"),
    ]:
        write_lines(answers, lines)
        assert cause in cli(*flags).err


@pytest.mark.slow
def test_predictions_for_traces_and_for_alphamaze(cli, tmp_path):
    cli("generate", "--family=2x3-keys", "--task=text", "--horizon=4", "--count=20", f"--out={tmp_path}/data")
    truths = [[x for x in r["trace"].split("\n") if x.startswith("<TXT>")] for r in read_lines(tmp_path / "data")]
    write_lines(tmp_path / "answers", [{"prediction": "\n".join(true[:2])} for true in truths])
    flags = "eval", f"--data={tmp_path}/data", f"--predictions={tmp_path}/answers", "--json"
    scores = cli(*flags).json
    assert {name: part["accuracy"] for name, part in scores["by_horizon"].items()} == {"1": 1, "2": 1, "3-4": 0}
    assert scores["baselines"]["ignore_rivers"] == 1 and list(scores["where_wrong"]) == ["stay_put", "ignore_walls"]
    assert (
        cli(*flags, "--depth=2").json["trace_accuracy"] == cli(*flags, "--depth=1").json["baselines"]["stay_put"] == 1
    )

    write_lines(tmp_path / "data", [{"Prompt": SNAKE}] * 2)
    write_lines(tmp_path / "answers", [{"prediction": "<|right|><|right|><|down|>"}, {"prediction": "<|up|>"}])
    scores = cli(*flags).json
    assert scores["shortest"] == 0.5 and scores["failures"]["hit_a_wall"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("task", ["text", "alphamaze"])
def test_the_suite_meets_its_checksums_and_the_rules(task, cli, tmp_path):
    files = cli("suite", f"--task={task}", f"--out={tmp_path}", "--json").json["files"]
    checked = cli("check", *files, "--json").json
    assert (checked["records"], checked["mismatches"]) == (suite.RECORDS * len(files), 0)


@pytest.mark.slow
def test_a_run_is_scored_on_the_suite_as_far_as_it_can_take_it(cli, tmp_path, monkeypatch):
    flags = "--config.steps=1", "--config.model.match_params=0", "--config.model.width=4", "--config.data.eval_size=8"
    cli("--config=configs/compare.py:byte", f"--workdir={tmp_path}", "--config.optimizer.name=adamw", *flags)
    sets = cli("eval", f"--workdir={tmp_path}", "--suite", "--json").json["sets"]
    assert sets["3x3-keys-4step"].get("records") is None and "context_length" in sets["3x3-keys-4step"]["cannot_take"]
    assert sets["3x4-rivers-1step"]["records"] == 500 and len({each["group"] for each in sets.values()}) == 4
    assert np.isfinite(sets["3x4-rivers-1step"]["loss"])
    monkeypatch.setattr(suite, "_SEED", 5)
    refused = cli("eval", f"--workdir={tmp_path}", "--suite")
    assert refused.status == 3 and "checksum" in refused.err
