"""Presets, the runs of a sweep, and the reference's TOML files."""

import itertools
import runpy

import pytest

import maze_jax
from maze_jax.commands.parser import parse
from maze_jax.config.loading import load_config
from maze_jax.errors import InputError
from maze_jax.experiments.plan import plan_sweep
from maze_jax.models.loading import count_parameters
from tests.support import ROOT, position_record, write_lines

EXPERIMENT = """
[data]
train_files = ["../data/3x4-rivers-2step-train.jsonl"]
test_files = ["../data/3x4-rivers-2step-valid.jsonl"]

[model]
d_model = 16
n_layers = 3

[training]
epochs = 7
evaluate_every = 2
batch_size = 4
grad_clip = 0.5
"""


@pytest.fixture
def experiment(tmp_path):
    """Gives the file with some text added."""
    for folder in ("data", "experiments"):
        (tmp_path / folder).mkdir()
    for split, count in (("train", 9), ("valid", 2)):
        write_lines(
            tmp_path / f"data/3x4-rivers-2step-{split}.jsonl",
            [position_record(actions=["right", "up"], target="<POS>(2, 2)</POS>")] * count,
        )

    def write(more="", text=EXPERIMENT):
        (file := tmp_path / "experiments/mine.toml").write_text(text + more, "utf-8-sig")
        return file

    return write


def test_every_shipped_preset_has_a_line_of_its_own(cli):
    for file in (ROOT / "configs").glob("*.py"):
        defined = runpy.run_path(str(file))
        assert maze_jax.presets(file) == {name: defined["DESCRIPTIONS"][name] for name in defined["PRESETS"]}
    lines = cli("--config=configs/seq.py", "--list_presets").out.splitlines()
    assert len(lines) == len(maze_jax.presets("configs/seq.py")) and lines[0].startswith("(default)    The main job")
    assert maze_jax.presets(ROOT / "tests/compatibility/user/my_config.py")["seq"] == "spatial on seq, 4 steps of 2"


def test_a_sweep_has_a_run_for_each_combination():
    flags = parse(["sweep", "--config=a", "--over=data.horizons=(1,2),(4,)", "--over", "config.optimizer.b1=.5, .9"])
    planned = plan_sweep(
        "configs/seq.py", seeds=[3, 4], over=flags.over, overrides={"data.eval_families": "3x3-keys-4step"}
    )
    found = [(run.config.seed, run.config.data.horizons, run.config.optimizer.b1) for run in planned.values()]
    assert found == list(itertools.product([3, 4], [(1, 2), (4,)], [0.5, 0.9]))


@pytest.mark.parametrize(
    ("config", "over", "overrides", "cause", "cure"),
    [
        (
            "seq.py",
            {"data.train_files": ["a", "b"]},
            {"data.holdout": True},
            "data.train_files",
            {"data.valid_files": "c"},
        ),
        (
            "seq.py",
            {"data.families": ["3x3-keys", "4x4-keys"]},
            {"data.eval_families": ()},
            "the families",
            {"data.eval_families": "4x4-keys"},
        ),
        ("seq.py", {"data.seed": [0, 1]}, {}, "data.seed", {"data.valid_files": "c"}),
        ("alphamaze_sft.py", {"data.family": ["4x4-dfs", "5x5-dfs"]}, {}, "data.family", {"data.valid_files": "c"}),
        (
            "laptop.py:byte-b",
            {"steps": [900, 1000]},
            {"data.root": "d"},
            "the paper reports",
            {"data.root": "d", "data.holdout": True},
        ),
    ],
)
def test_a_sweep_chooses_only_on_validation_records_that_its_runs_share(config, over, overrides, cause, cure):
    with pytest.raises(InputError, match=cause):
        plan_sweep(f"configs/{config}", over=over, overrides=overrides)
    assert len(plan_sweep(f"configs/{config}", over=over, overrides=cure)) == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--over=steps"], "is not KEY=A,B,C"),
        (["--over=steps=1", "--over=steps=2"], "names a key twice"),
        (["--over=lr=1,2"], "did you mean config.optimizer.learning_rate"),
        (["--over=steps=1,many"], "config.steps is 'many'"),
        (["--over=steps=1", "--config.steps=2"], "not both"),
        (["--over=seed=1", "--seeds=2"], "not both"),
        ([f"--over={key}={','.join(map(str, range(1, 200)))}" for key in ("steps", "seed")], "above the limit"),
    ],
)
def test_a_sweep_that_cannot_be_is_refused(words, cause, cli):
    refused = cli("sweep", "--config=configs/seq.py", *words)
    assert refused.status == 2 and cause in refused.err


def test_an_experiment_file_of_the_reference_is_a_config(experiment, tmp_path):
    config = load_config(experiment())
    assert (config.task, config.name, config.model.name, config.model.width, config.model.layers) == (
        "seq",
        "mine",
        "byte",
        16,
        3,
    )
    assert (config.steps, config.eval_every, config.optimizer.clip_norm, config.optimizer.learning_rate) == (
        21,
        6,
        0.5,
        3e-4,
    )
    assert config.data.valid_files == (str(tmp_path / "data/3x4-rivers-2step-valid.jsonl"),)
    assert (
        config.data.eval_families == ("3x4-rivers-2step",) and load_config(experiment(), {"batch_size": 9}).steps == 7
    )
    one_step = write_lines(tmp_path / "3x4-rivers-8step.jsonl", [position_record()])
    assert load_config(experiment(), {"data.valid_files": str(one_step)}).task == "per_step"
    spatial = load_config(experiment("[visual]\ncanvas_height = 7\nmap_supervision = 'none'"))
    assert (spatial.model.name, spatial.model.canvas, spatial.readout) == ("spatial", (7, 17), "full_text")
    assert load_config(experiment(text=EXPERIMENT.replace("n_layers", "aux_scale"))).model.name == "aux"


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("warmup = 3", r"\[training\] warmup is not a key"),
        ("[llm]\nname = 'a'", "llm is not a section"),
        ("[visual]\nmap_supervision = 'cells'", "map_supervision is 'cells'"),
        ("[visual]\nreadout_tokens = 16", "readout_tokens"),
        ("[visual]\nvocab_size = 9", "vocab_size cannot be set"),
        ("predict_actions = true", "rational-agent experiments, which we do not support"),
        ("[memory]\nmemory_tokens = 4", "llama-memory experiments, which we do not support"),
        ("seed = ", "not valid TOML"),
    ],
)
def test_what_cannot_be_honoured_is_named(more, cause, experiment):
    with pytest.raises(InputError, match=f"mine.toml: .*{cause}"):
        load_config(experiment(more))


def test_a_rational_agent_s_file_is_not_taken_for_a_byte_model(experiment):
    with pytest.raises(InputError, match="rational-agent experiments"):
        load_config(experiment(text=EXPERIMENT.replace("rivers-2step-train", "rivers-rational-train")))


@pytest.mark.slow
def test_a_dry_run_gives_the_cost_names_what_is_ignored_and_writes_nothing(
    experiment, cli, tmp_path, monkeypatch, caplog
):
    file = experiment("[run]\noutput = 'model.pt'", EXPERIMENT.replace("n_layers = 3", "n_layers = 1"))
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.rglob("*"))
    cost = cli(f"--config={file}", "--dry_run", "--json", "--config.data.eval_size=4").json
    assert set(tmp_path.rglob("*")) == before and cost["ignored"] == ["run.output"] and "--workdir" in caplog.text
    assert cost["parameters"] == count_parameters(load_config(file)) and cost["config"]["steps"] == 21
    assert cost["memory_bytes"] > 3 * 4 * cost["parameters"] and cost["flops_per_example"] > 1e5
    assert cost["estimated_seconds"] == pytest.approx(cost["compile_seconds"] + 21 * cost["seconds_per_step"])
