"""Probes, interventions and pictures; and a user's own model, which gets them all."""

import shutil

import numpy as np
import pytest
from PIL import Image

from maze_jax.env.cells import Side
from maze_jax.world.analysis.probes import Sample, _fit_and_score
from tests.support import ROOT, position_record, write_lines

pytestmark = pytest.mark.slow


def test_probes_find_the_position_that_training_put_there(learnt, cli):
    frames = cli("probe", f"--workdir={learnt}", "--count=400", "--json").json["frames"]
    assert [frame["frame"] for frame in frames] == [0, 1, 2] and frames[0]["trained"]["key"] is None
    assert frames[2]["trained"]["position"] > 0.85 > 0.6 > frames[2]["untrained"]["position"]
    assert frames[2]["trained"]["walls"] > 0.9


def test_a_probe_finds_a_local_and_a_global_code_and_nothing_in_noise():
    def sample(seed, signal):
        random = np.random.default_rng(seed)
        position, walls, carried = (
            random.integers(0, 6, 600),
            random.random((600, 6, 4)) < 0.2,
            random.random((600, 2)) < 0.2,
        )
        local = random.normal(size=(600, 6, 8)) + signal * np.pad(walls, ((0, 0), (0, 0), (0, 4)))
        mean = random.normal(size=(600, 8)) + signal * np.concatenate([np.eye(6)[position], carried], 1)
        sides = np.where(walls, Side.WALL, Side.OPEN)
        return Sample(local, mean, np.ones(600, bool), np.ones((600, 6), bool), position, sides, carried)

    assert _fit_and_score(sample(0, 10), sample(1, 10)).min() > 0.98
    np.testing.assert_allclose(_fit_and_score(sample(0, 0), sample(1, 0)), [1 / 6, 0.5, 0.5, 0.5], atol=0.08)


def test_the_answer_follows_a_transplanted_belief_and_nothing_else(learnt, cli):
    def shares(*flags):
        rows = cli("intervene", f"--workdir={learnt}", "--count=300", "--json", *flags).json["interventions"]
        return {(row["kind"], str(row["cells"])): (row["follows_donor"], row["keeps_own"]) for row in rows}

    found = shares()
    assert found["none", "all"][1] > 0.85 and found["none", "all"][0] < 0.1 and found["silence", "all"] == (0, 0)
    assert found["transplant", "all"][0] > 0.85 and found["transplant", "players"][0] > 0.8
    assert found["transplant", "others"][1] > 0.8 > 0.3 > found["silence", "players"][1]
    features = shares("--channels=1-32", "--cells=0,0/2,3")
    assert features["transplant", "[[0, 0], [2, 3]]"] == found["none", "all"] != features["silence", "[[0, 0], [2, 3]]"]
    for flag, cause in {"--at=3": "have 2 actions", "--channels=33": "below 33", "--cells=3,0": "3x4 board"}.items():
        assert cause in cli("intervene", f"--workdir={learnt}", "--count=300", flag).err


def test_the_pseudo_video_has_a_frame_for_each_action(learnt, cli, tmp_path):
    shown = cli("show", f"--workdir={learnt}", f"--out={tmp_path}/a.gif", "--json").json
    assert Image.open(tmp_path / "a.gif").n_frames == len(shown["beliefs"]) == 3
    assert [list(divmod(np.argmax(belief), 4)) for belief in shown["beliefs"]][:2] == shown["cells"][:2]
    assert cli("show", f"--workdir={learnt}", f"--out={tmp_path}/a.png").status == 0
    assert np.asarray(Image.open(tmp_path / "a.png")).std() > 10


@pytest.mark.usefixtures("optimised")
def test_a_model_outside_the_package_trains_and_gets_every_tool(cli, tmp_path, monkeypatch):
    shutil.copy(ROOT / "examples/conv_gru.py", tmp_path / "mine.py")
    changes = "model.name=mine:ConvGru", "model.width=24", "steps=600", "data.families=3x4-rivers", "data.horizons=1,2"
    monkeypatch.chdir(tmp_path)
    flags = "--config=configs/seq.py", "--workdir=run", "--config.data.eval_size=300"
    test = cli(*flags, *(f"--config.{change}" for change in changes), "--json").json["test"]
    assert test["accuracy"] > 0.7 > 0.5 > test["baselines"]["stay_put"]
    write_lines(tmp_path / "data", [position_record(), position_record(actions=["up"], target="<POS>(0, 0)</POS>")])
    (tmp_path / "answers").write_text(cli("predict", "--workdir=run", "--data=data").out)
    own, outside = (cli("eval", x, "--data=data", "--json").json for x in ("--workdir=run", "--predictions=answers"))
    assert outside == {key: own[key] for key in outside} | {"seen_records": None, "unseen": None}
    rows = cli("intervene", "--workdir=run", "--count=300", "--json").json["interventions"]
    assert rows[1]["follows_donor"] > 0.5 > rows[0]["follows_donor"]
    assert "discrete state" in cli("eval", "--workdir=run", "--certify").err
    assert "cannot write sentences" in cli("--config=configs/text.py", "--config.model.name=mine:ConvGru").err
