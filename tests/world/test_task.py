"""Training, scoring and decoding, through the command line."""

import json

import chex
import jax
import numpy as np
import pytest

from maze_jax.devices import parallel
from maze_jax.training.optimizer import make_optimizer
from maze_jax.training.step import Learner, State
from maze_jax.training.stored import open_run
from maze_jax.training.task import make_task
from maze_jax.world.answers import POSITION
from tests.support import TINY, as_flags, config_for, logged, position_record, read_lines, write_lines

pytestmark = pytest.mark.slow

QUICK = TINY | {
    "model.layers": 1,
    "model.spatial_layers": 1,
    "model.temporal_layers": 1,
    "model.canvas": (5, 13),
    "data.families": "2x3-keys",
    "data.horizons": 2,
    "data.depth": 2,
    "data.eval_size": 16,
    "optimizer.name": "adamw",
    "optimizer.learning_rate": 1e-2,
    "batch_size": 4,
    "steps": 12,
    "log_every": 4,
}
# With the two half-trained runs below and `learnt`, each model meets positions and, if it can, traces.
# A per_step record is a position after one action.
SERVED = ["per_step.py", "seq.py:aux", "seq.py:spatial", "seq.py:full_text"]
SERVED += ["text.py:byte", "text.py:spatial", "text.py:full_text"]


def train(cli, spec, workdir, *changes):
    flags = [flag for change in changes for flag in as_flags(change)]
    return cli(f"--config=configs/{spec}", f"--workdir={workdir}", "--json", *flags)


def generate(cli, path, *flags):
    assert cli("generate", f"--out={path}", *flags).status == 0
    return path


def assert_trained_and_scored(result, workdir, task):
    assert logged(workdir)[-1]["loss"] < logged(workdir)[0]["loss"]
    names = ["greedy_exact_target_accuracy"]
    if task == "text":
        names = ["txt_span_exact_accuracy", "trace_all_txt_exact_accuracy"]
    assert all(0 <= result[name] <= 1 for name in names)
    assert result["test"]["records"] == 16
    assert result["examples_per_second"] > 0


@pytest.mark.parametrize("spec", SERVED)
def test_every_model_trains_and_scores_on_every_task(spec, cli, tmp_path):
    result = train(cli, spec, tmp_path, QUICK, {"data.size": 16}).json
    assert_trained_and_scored(result, tmp_path, task=spec.split(".")[0])
    assert result["steps"] == 12


@pytest.mark.usefixtures("optimised")  # As the run was, so that the loss rounds alike.
def test_a_short_run_learns_and_its_folder_is_all_that_eval_needs(learnt, cli):
    result = json.loads((learnt / "result.json").read_text())
    assert result["test"]["accuracy"] > 0.85 > 0.5 > result["test"]["baselines"]["stay_put"]
    scores = cli("eval", f"--workdir={learnt}", "--json").json
    assert scores == result["test"] | {"step": result["selected_step"]}


def test_a_larger_board_a_certificate_and_the_wrong_records(learnt, cli, tmp_path):
    flags = "--family=6x7-rivers", "--horizon=30", "--count=100", "--split=test"
    data = generate(cli, tmp_path / "large.jsonl", *flags)
    scores = cli(
        "eval", f"--workdir={learnt}", f"--data={data}", "--certify", f"--errors={tmp_path}/wrong", "--json"
    ).json
    assert (scores["split"], scores["seen_records"], scores["unseen"]["records"]) == ("given", 0, 100)
    assert cli("eval", f"--workdir={learnt}", *flags, "--json").json["accuracy"] == scores["accuracy"]
    predictions = [
        json.loads(line) for line in cli("predict", f"--workdir={learnt}", f"--data={data}").out.splitlines()
    ]
    wrong = [(p, r) for p, r in zip(predictions, read_lines(data), strict=True) if p["prediction"] != r["target"]]
    assert 0 < len(wrong) == round(100 * (1 - scores["accuracy"])) < 100
    for (ours, record), written in zip(wrong, read_lines(tmp_path / "wrong"), strict=True):
        assert position_record(written["map"], written["actions"], written["truth"]) == record
        assert (written["prediction"], written["source"]) == (ours["prediction"], ours["source"])
    assert scores["certified"] <= scores["accuracy"] and scores["certificate"]["wrong_transitions"] > 0
    assert cli("eval", f"--workdir={learnt}", f"--errors={tmp_path}/wrong").status == 2


def test_no_walk_fails_on_a_certified_maze(learnt):
    from maze_jax.trees import take
    from maze_jax.world.analysis.certify import certify
    from maze_jax.world.data.dataset import WalkDataset

    run = open_run(learnt)
    predictor, mazes, outcomes = run.task.predictor, run.task.splits.held_out("valid"), set()
    actions = np.random.default_rng(0).integers(0, 4, (512, 12)).astype(np.int8)
    lengths = np.arange(512, dtype=np.int32) % 12 + 1
    answer = jax.jit(jax.vmap(lambda walk: POSITION.replay(walk)[0]))
    for row in range(30):
        one = WalkDataset(take(mazes.walks, [row]), mazes.source, mazes.parts[:1], POSITION)
        walks = take(mazes.walks, [row] * 512).replace(actions=actions, length=lengths, sentences=actions)
        walks = jax.device_get(answer(walks))
        always_right = predictor.example_metrics(
            run.weights.trainable, WalkDataset(walks, str, mazes.parts, POSITION)
        ).correct.all()
        outcomes.add((certify(predictor, run.weights.trainable, one).certified == 1, bool(always_right)))
    assert (True, False) not in outcomes and {(True, True), (False, False)} <= outcomes


@pytest.mark.parametrize(
    ("spec", "changes"),
    [
        ("seq.py:byte", {"steps": 150, "data.horizons": 1}),
        (
            "text.py",
            {
                "steps": 250,
                "optimizer.name": "muon",
                "data.depth": 3,
                "data.policy": "random",
                "model.given_start": False,
            },
        ),
    ],
)
def test_scoring_in_one_pass_agrees_with_decoding_on_a_half_trained_model(spec, changes, cli, tmp_path):
    task = spec.split(".")[0]
    result = train(cli, spec, tmp_path / "run", QUICK, {"model.width": 24, "data.size": 256}, changes).json
    assert_trained_and_scored(result, tmp_path / "run", task)
    horizon = f"--horizon={3 if task == 'text' else 1}"
    data = generate(cli, tmp_path / "set.jsonl", "--family=2x3-keys", f"--task={task}", horizon, "--count=64")
    flags = f"--workdir={tmp_path}/run", f"--data={data}", "--json"
    scores, predictions = cli("eval", *flags).json, cli("predict", *flags).json["predictions"]
    truths = [
        r.get("target") or "\n".join(x for x in r["trace"].split("\n") if x.startswith("<TXT>"))
        for r in read_lines(data)
    ]
    right = [
        ours == true
        for line, truth in zip(predictions, truths, strict=True)
        for ours, true in zip(line["prediction"].split("\n"), truth.split("\n"), strict=True)
    ]
    assert 0.05 < scores["accuracy"] < 0.95 and np.mean(right) == pytest.approx(scores["accuracy"])
    if task == "text":
        # A trace goes wrong first at the same step, whoever wrote the sentences before it.
        free = cli("eval", *flags, "--free_running").json
        assert free["trace_accuracy"] == scores["trace_accuracy"] and free["accuracy"] != scores["accuracy"]


def test_the_generated_loop_compiles_once_and_moves_nothing_from_the_host(caplog, monkeypatch):
    changes = {"data.horizons": "1,4", "data.context": "map", "model.name": "byte", "model.dropout": 0.1}
    task = make_task(config_for("seq", QUICK, changes, {"precision": "bfloat16"}))
    objective = task.objective()
    chex.clear_trace_counter()
    monkeypatch.setattr(type(objective), "losses", chex.assert_max_traces(type(objective).losses, n=1))
    trainable, frozen = task.init(jax.random.key(0))
    state = parallel.replicate(State(np.int32(0), trainable, make_optimizer(task.config).init(trainable)))
    learner = Learner(task.config, objective, frozen)
    compilations = []
    with jax.transfer_guard("disallow"), jax.log_compiles():
        for count in (1, 5, 20):
            caplog.clear()
            state, metrics, *_ = learner.advance(state, [()] * count, count)
            assert objective.dataset(learner.host_rows) is None and len(metrics) == count and np.isfinite(metrics).all()
            compilations.append(caplog.text.count("Finished XLA compilation"))
    assert state.step == 26 and compilations[0] > 0 and compilations[1:] == [0, 0]


def test_files_that_a_model_cannot_take_are_refused_before_a_folder_is_made(cli, tmp_path):
    long = write_lines(tmp_path / "long.jsonl", [position_record(), position_record(actions=["up"] * 40)])
    trace = generate(cli, tmp_path / "trace.jsonl", "--family=2x3-keys", "--task=text", "--horizon=3", "--count=1")
    for preset, changes, cause in [
        (
            "byte",
            {"data.train_files": long},
            "line 2: its text may take 716 bytes, too long for config.model.context_length",
        ),
        ("spatial", {"data.train_files": long}, "line 1: a 3x4 board is 7 lines of 17 characters, too large"),
        ("spatial", {"data.horizons": 20}, "2x3-keys with 20 actions: its text may take"),
        ("", {"data.train_files": trace}, "line 1: this is a text trace, but the task needs a position record"),
        ("", {"model.name": "no.such:Model"}, "cannot load no.such:Model"),
    ]:
        refused = train(cli, f"seq.py:{preset}", tmp_path / "run", QUICK, changes)
        assert refused.status == 2 and cause in refused.err and not (tmp_path / "run").exists()


def test_wrong_labels_are_warned_of_and_changed_files_end_the_run(cli, tmp_path, caplog):
    data = write_lines(tmp_path / "set.jsonl", [position_record(), position_record(target="<POS>(0, 0)</POS>")])
    files = {f"data.{split}_files": data for split in ("train", "valid", "test")}
    assert train(cli, "seq.py", tmp_path / "run", QUICK, files).status == 0
    assert "1 of 2 records disagree" in caplog.text and "line 2" in caplog.text
    write_lines(data, [position_record()] * 2)
    refused = train(cli, "seq.py", tmp_path / "run", QUICK, files, {"steps": 20})
    assert refused.status == 2 and "a run on other data" in refused.err


def test_report_sets_a_run_beside_the_paper_and_says_how_it_differs(learnt, cli, tmp_path, caplog, monkeypatch):
    from maze_jax.world.analysis import extrapolation

    changes = {"steps": 2, "model.width": 8, "model.layers": 1, "model.context_length": 300, "data.eval_size": 20}
    trained = cli("--config=configs/paper.py:t1-3x3-keys", f"--workdir={tmp_path}/$a|b_", *as_flags(changes))
    assert "generates sets of the same size" in caplog.text and "not a reproduction" in trained.out
    monkeypatch.setattr(extrapolation, "SIDES", (3, 8))
    monkeypatch.setattr(extrapolation, "LENGTHS", (2,))
    flags = tmp_path, learnt, f"--plot={tmp_path}/plot.svg", "--count=20", "--overwrite"
    lines = cli("report", *flags).out.splitlines()
    (row,) = (line for line in lines if line.startswith("| t1-3x3-keys"))
    assert all(part in row for part in ("0.0000 (0.0000 to 0.2569)", "1.0000", "below", "generated sets", "steps=2"))
    assert sum("not run" in line for line in lines) == 32
    byte, cellular, _ = cli("report", *flags, "--json").json["curves"]["board_size"].values()
    assert ([point["at"] for point in byte], [point["at"] for point in cellular]) == ([3], [3, 8])
    assert "$a|b_" in (tmp_path / "plot.svg").read_text()
