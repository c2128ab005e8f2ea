"""A model of one's own: its options, Flax's layers, and sweeps over any key."""

import itertools

import pytest

import maze_jax
from examples.sentence_gru import SentenceGru
from maze_jax.api.resuming import config_to_train
from maze_jax.config.loading import load_config
from maze_jax.errors import InputError
from maze_jax.experiments.report import choose
from maze_jax.models.loading import model_spec, resolve_model
from maze_jax.runs.folder import RunFolder
from maze_jax.training.task import make_task
from tests.support import RIVER_MAP, as_flags, config_for, position_record, untrained_run, write_lines

LAYERED = {"model.name": "tests.world.own_models:Layered", "model.width": 4}


def options_of(**given):
    config = load_config("configs/seq.py", LAYERED | {f"model.options.{key}": value for key, value in given.items()})
    spec = model_spec(make_task(config).resolved_config())
    return spec.bind(spec.shapes).options


@pytest.fixture
def on_files(tmp_path):
    records = [position_record(), position_record(actions=["up"], target="<POS>(0, 0)</POS>")]
    file = write_lines(tmp_path / "set.jsonl", records)
    files = {f"data.{split}_files": str(file) for split in ("train", "valid")}
    files["data.test_files"] = str(write_lines(tmp_path / "test.jsonl", records[::-1]))
    return files | {"steps": 6, "batch_size": 2, "log_every": 1, "optimizer.name": "adamw", "optimizer.warmup_steps": 0}


def test_an_option_takes_the_type_that_the_model_gives_it():
    typed = options_of(rate="1e-1", sizes="2,3", label="007", norm="true", more="[1, 'a']")
    assert (
        typed
        == (0.1, (2, 3), "007", True, (1, "a"))
        == options_of(rate=0.1, sizes=[2, 3], label="007", norm=True, more=[1, "a"])
    )


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"rate": 0, "rat": 1}, "options.rat is not an option of .*: its options are rate, sizes, label, norm, more"),
        ({"rate": 0, "layers": 1}, r"Did you mean config.model.layers\?"),
        ({"rate": 0, "label": None}, "label is None, but must be a text"),
        ({}, "needs config.model.options.rate"),
        ({"rate": "high"}, "config.model.options.rate is 'high', but must be a number"),
        ({"rate": 0, "more": object()}, "config.model.options.more is .* but must be a number, a text"),
    ],
)
def test_a_wrong_option_is_named(given, cause):
    with pytest.raises(InputError, match=cause):
        options_of(**given)


def test_a_config_file_may_set_options_and_a_built_in_model_has_none(tmp_path, cli):
    (tmp_path / "mine.py").write_text(
        "from maze_jax.config import new_config\n"
        "def get_config():\n"
        "    config = new_config('seq', {'model.options': {'a': 1}})\n"
        "    config.model.options.b = [2]\n"
        "    return config\n"
    )
    assert load_config(tmp_path / "mine.py", {"model.options.a": 3}).model.options == {"a": 3, "b": (2,)}
    refused = cli(f"--config={tmp_path}/mine.py", f"--workdir={tmp_path}/run")
    assert refused.status == 2 and "not an option of cellular: it has none" in refused.err


@pytest.mark.slow
def test_flax_s_layers_train_and_the_run_keeps_its_options(on_files, tmp_path):
    settings = (
        on_files | LAYERED | {"model.options.rate": "0.5", "model.options.norm": True, "optimizer.learning_rate": 0}
    )
    run = maze_jax.train("configs/seq.py", tmp_path / "run", settings)
    assert len({row["loss"] for row in run.history}) == 6  # Only dropout moves it.
    again = maze_jax.load_run(tmp_path / "run")
    assert again.config["model"]["options"] == {"rate": 0.5, "norm": True, "sizes": (4,), "label": "", "more": None}
    assert again.model.attention.deterministic
    assert again.evaluate().loss == run.result.test.loss
    del settings["model.options.norm"]
    with pytest.raises(InputError, match=r"config\.model\.options\.norm was True, now False"):
        maze_jax.train("configs/seq.py", tmp_path / "run", settings)


@pytest.mark.slow
def test_a_sweep_chooses_on_validation_and_shows_the_test_score_of_its_choice_alone(on_files, cli, tmp_path):
    flags = "sweep", "--config=configs/seq.py", f"--out={tmp_path}/runs", "--config.model.width=8", *as_flags(on_files)
    flags += "--config.model.name=examples.conv_gru:ConvGru", "--over=optimizer.learning_rate=0,5e-2"
    swept = cli(*flags, "--over=model.options.kernel=1", "--json").json
    still, learnt = swept["comparison"]
    assert (still["split"], learnt["name"]) == ("validation", "seq optimizer.learning_rate=0.05")
    [chosen] = swept["chosen"]
    assert chosen["values"] == {"optimizer.learning_rate": 0.05, "model.options.kernel": 1}
    assert chosen["validation"] == learnt["mean"] > still["mean"] and not any(run["test"] for run in swept["runs"])
    assert chosen["test"] == maze_jax.load_run(chosen["workdirs"][0]).result.test.accuracy
    again = cli(*flags, "--over=model.options.kernel=1")
    assert again.err.count("done already") == 2 and "Chosen on validation" in again.out
    assert "its options are kernel, dropout" in cli(*flags, "--over=model.options.size=1").err


def test_the_choice_of_a_sweep_does_not_look_at_the_test_scores(tmp_path):
    for width, valid, test in ((8, 0.5, 0.9), (16, 0.6, 0.1)):
        folder = RunFolder(tmp_path / str(width))
        folder.begin(load_config("configs/seq.py", {"model.width": width}), {})
        folder.finish({"accuracy": valid, "test": {"accuracy": test}, "steps": 10_000, "parameters": 1})
    choice = choose(maze_jax.report(tmp_path, split="valid").arms, ["model.width"])
    assert (choice.values, choice.validation, choice.test) == ({"model.width": 16}, 0.6, 0.1)


@pytest.mark.slow
def test_a_model_for_traces_learns_and_decodes_what_it_scores(tmp_path):
    maze, walks = maze_jax.parse_map(RIVER_MAP), itertools.product(["up", "down", "right"], repeat=2)
    file = write_lines(tmp_path / "set.jsonl", [maze_jax.make_record(maze, walk, "text") for walk in walks])
    settings = {"model.name": f"{SentenceGru.__module__}:SentenceGru", "model.width": 8, "steps": 40, "batch_size": 2}
    settings |= {"optimizer.name": "adamw", "optimizer.learning_rate": 0.05, "optimizer.warmup_steps": 0}
    run = maze_jax.train(
        "configs/text.py", tmp_path / "run", settings | {f"data.{x}_files": file for x in ("train", "valid", "test")}
    )
    decoded = maze_jax.score_predictions([{"prediction": text} for text in run.predict(file)], file)
    assert 0.2 < run.result.valid.accuracy == decoded.accuracy < 1


@pytest.mark.slow
def test_a_subclass_has_the_options_that_it_passes_on_and_an_older_run_needs_none(tmp_path):
    settings = {"model.name": "tests.world.own_models:Forwarding", "model.options.rate": 0, "model.options.gaps": "3"}
    defaults = {"sizes": (4,), "label": "", "norm": False, "more": None}
    assert resolve_model(load_config("configs/seq.py", settings)).model.options == defaults | {
        "rate": 0.0,
        "gaps": (3,),
    }
    with pytest.raises(InputError, match="its options are rate, sizes, label, norm, more, gaps"):
        resolve_model(load_config("configs/seq.py", settings | {"model.options.gap": 1}))
    older = load_config("configs/seq.py", own := {"model.name": "examples.conv_gru:ConvGru"})
    assert config_to_train("configs/seq.py", own, RunFolder(untrained_run(tmp_path, older)).read()) == older


@pytest.mark.slow
def test_a_model_that_reads_the_sentence_it_is_asked_for_is_caught(tmp_path):
    run = untrained_run(tmp_path, config_for("text", {"model.name": "tests.world.own_models:Peeking"}))
    with pytest.raises(InputError, match="score says correct, but decode gives"):
        maze_jax.load_run(run).evaluate([maze_jax.make_record(maze_jax.parse_map(RIVER_MAP), "up down", "text")])
