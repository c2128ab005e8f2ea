"""A score is of the weights and records that it names, and somebody else's run folder is data."""

import json
import shutil
from pathlib import Path

import jax
import pytest

from maze_jax.training.stored import open_run
from maze_jax.world.answers import POSITION
from maze_jax.world.data.dataset import load_dataset
from maze_jax.world.data.sources import hold_out
from maze_jax.world.data.walks import walk_fingerprints
from tests.support import as_flags, config_for, logged, position_record, untrained_run, write_lines

OWN = "tests.world.own_models"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_lines(
        Path("set.jsonl"), [position_record(), position_record(actions=["up"], target="<POS>(0, 0)</POS>")]
    )


def train(cli, workdir, model, **changes):
    files = {f"data.{split}_files": "set.jsonl" for split in ("train", "valid")} | {"data.test_files": "test.jsonl"}
    settings = files | {"model.name": f"{OWN}:{model}", "steps": 3, "batch_size": 2, "log_every": 1}
    return cli("--config=configs/seq.py:byte", f"--workdir={workdir}", "--json", *as_flags(settings | changes))


@pytest.mark.slow
def test_held_out_files_are_found_from_anywhere_and_held_to_their_digest(data, cli, tmp_path, monkeypatch):
    test = write_lines(tmp_path / "test.jsonl", [position_record()] * 2)
    result, run = train(cli, "run", "Small").json, f"--workdir={tmp_path}/run"
    assert "is an input" in cli("eval", run, "--errors=test.jsonl", "--overwrite").err
    Path("other").mkdir()
    write_lines(Path("other/set.jsonl"), [position_record()] * 5)
    with monkeypatch.context() as patch:
        patch.chdir("other")
        scores = cli("eval", run, "--split=valid", "--json").json
    assert (scores["records"], scores["loss"]) == (2, result["loss"])
    write_lines(test, [position_record()])
    for refused, cause in ((train(cli, "run", "Small"), "its test files changed"), (cli("eval", run), "differ from")):
        assert refused.status == 2 and cause in refused.err


@pytest.mark.slow
def test_a_holdout_shares_no_layout_with_what_is_left(cli):
    cli("generate", "--family=2x3-keys", "--task=per_step", "--count=30", "--out=test.jsonl", "--split=valid")
    cli("generate", "--family=2x3-keys", "--task=per_step", "--count=70", "--out=set.jsonl", "--overwrite")
    Path("set.jsonl").write_text(Path("set.jsonl").read_text() + Path("test.jsonl").read_text())
    kept, held = hold_out(load_dataset(["set.jsonl"], POSITION))
    assert (len(kept), held.source(0)) == (70, "set.jsonl, line 71")
    assert not {x.layout for x in walk_fingerprints(kept.walks)} & {x.layout for x in walk_fingerprints(held.walks)}
    result = train(cli, "run", "Small", **{"data.valid_files": None, "data.holdout": True}).json
    assert cli("eval", "--workdir=run", "--split=valid", "--json").json["records"] == result["records"] == 30


@pytest.mark.slow
def test_flax_s_dropout_draws_anew_at_each_step_and_is_off_in_scoring(cli):
    shutil.copy("set.jsonl", "test.jsonl")
    still = {"optimizer.learning_rate": 0, "model.dropout": 0.5, "model.reach": 2, "model.width": 25}
    assert train(cli, "run", "Dropping", **still).json["ignored"] == ["model.reach"]
    assert len({row["loss"] for row in logged("run")}) == 3
    run = open_run("run")
    example = run.task.predictor.encode(jax.tree.map(lambda x: x[0], run.task.splits.held_out("test").walks))
    model = run.task.predictor.spec.bind(run.weights.trainable)
    assert (model.features(example) != 0).all()


def test_a_verdict_that_decoding_does_not_bear_out_is_an_error(cli):
    def scored(model):
        run = untrained_run(model, config_for("seq", {"model.name": f"{OWN}:{model}"}))
        return cli("eval", f"--workdir={run}", "--data=set.jsonl")

    assert scored("Honest").status == 0
    refused = scored("Boastful")
    assert refused.status == 2 and "score says correct, but decode gives" in refused.err and not refused.out


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda run: run.update(assets=["../../set.jsonl"]), "is not the name of a file in"),
        (lambda run: run.update(assets=["/etc/hostname"]), "is not the name of a file in"),
        (lambda run: run.update(assets=["link"]), "leads out of the run folder"),
        (lambda run: run.update(facts=[]), "its 'facts' is not a JSON dict"),
        (lambda run: run["config"]["model"].update(width=7), "does not fit its checkpoint"),
        (lambda run: run["config"]["model"].update(name="cellular"), "does not fit its checkpoint"),
    ],
)
def test_a_description_that_misleads_is_refused(change, cause, cli):
    untrained_run("run", config_for("seq", {"model.name": f"{OWN}:Small"}))
    Path("run/model_files").mkdir()
    Path("run/model_files/link").symlink_to("../../set.jsonl")
    change(description := json.loads(Path("run/run.json").read_text()))
    Path("run/run.json").write_text(json.dumps(description))
    refused = cli("predict", "--workdir=run", "--data=set.jsonl")
    assert refused.status == 2 and cause in refused.err
