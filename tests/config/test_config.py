import dataclasses
import re
import runpy

import pytest

from maze_jax.commands.parser import parse
from maze_jax.config import load_config
from maze_jax.config.families import Family
from maze_jax.config.fields import flatten
from maze_jax.errors import InputError
from maze_jax.training.task import make_task
from maze_jax.world.data import lengths
from maze_jax.world.data.sources import files_for
from maze_jax.world.predictor import Predictor
from tests.support import ROOT

PRESETS = {file.name: runpy.run_path(str(file))["PRESETS"] for file in (ROOT / "configs").glob("*.py")}
OTHER_PRODUCTS = ("alphamaze", "explorer", "lm_memory", "sokoban", "switches")
WORLD_FILES = [file for file in sorted(PRESETS) if not file.startswith(OTHER_PRODUCTS)]
PUBLISHED = [name for name, row in PRESETS["paper.py"].items() if row.published != "-"]


@pytest.fixture(scope="module")
def built_models():
    """Many presets differ only in their data, and their model is built once."""
    return set()


@pytest.mark.slow
@pytest.mark.parametrize("spec", [f"configs/{file}:{name}" for file in WORLD_FILES for name in PRESETS[file]])
def test_every_preset_builds_a_model_that_fits_its_data(spec, built_models):
    config = load_config(spec)
    predictor = make_task(config).predictor
    predictor.check_families(config.sets("families") + config.sets("eval_families"))
    model = repr((config.is_text, config.data.context, config.model))
    if model not in built_models:
        assert predictor.spec.shapes
        built_models.add(model)


def test_the_paper_has_30_runs_and_the_position_ones_find_their_shards(shared):
    found = 0
    for name in PUBLISHED:
        config = load_config(f"configs/paper.py:{name}", {"data.root": shared / "agimaze"})
        counts = [
            sum(len((shared / file).read_text().splitlines()) for file in files_for(config, split))
            for split in ("train", "valid")
        ]
        assert counts == ([0, 0] if config.is_text else [config.data.size, config.data.eval_size])
        found += not config.is_text
    assert (len(PUBLISHED), found) == (30, 27)


@pytest.mark.slow
def test_model_sizes_are_the_papers():
    def size(name):
        shapes = make_task(load_config(f"configs/paper.py:{name}")).predictor.spec.shapes
        return sum(shape.size for shape in shapes.values())

    assert size("t4-spatial-a") == pytest.approx(2.76e6, abs=0.02e6)
    assert size("t4-cellular-c") < size("t4-spatial-a") / 10


def test_overrides_are_converted_to_their_types():
    overrides = {
        "steps": "1e3",
        "model.remat": "true",
        "data.horizons": "(3, 5)",
        "data.families": "3x3-keys, 4x4-pits",
    }
    config = load_config("configs/seq.py", overrides)
    assert (config.steps, config.model.remat, config.data.horizons) == (1000, True, (3, 5))
    assert config.data.families == ("3x3-keys", "4x4-pits")


@pytest.mark.parametrize(
    ("preset", "key", "value", "cause"),
    [
        ("", "model.widht", 8, "config.model.widht is not a config key; did you mean config.model.width?"),
        ("", "model.d_model", 8, "did you mean config.model.width?"),
        ("", "lr", 1, "did you mean config.optimizer.learning_rate?"),
        ("", "layers", 1, "did you mean config.model.layers?"),
        ("", "batch_size", 10**9, "config.batch_size is 1000000000, but must be at most 16,777,216"),
        ("", "model.width", 10**6, "config.model.width is 1000000, but must be at most"),
        ("", "model.layers", 10**6, "config.model.layers is 1000000, but must be at most"),
        ("", "steps", True, "config.steps is not true or false: give it a value"),
        ("", "data.holdout", True, "it needs config.data.root or config.data.train_files"),
        ("byte", "model.rotary", None, "must be true or false"),
        ("", "steps", 0, "config.steps is 0, but must be at least 1"),
        ("", "steps", "many", "config.steps is 'many', but must be a whole number"),
        ("", "optimizer.learning_rate", "nan", "config.optimizer.learning_rate"),
        ("", "optimizer.name", "sgd", "must be one of adamw, muon"),
        ("", "model.dropout", 1, "config.model.dropout"),
        ("", "model.name", "lstm", "config.model.name"),
        ("", "model.readout", "full_text", "config.model.readout"),
        ("", "microbatches", 5, "config.microbatches"),
        ("", "data.families", "3x3-lava", "config.data.families"),
        ("", "data.context", "start", "config.data.context"),
        ("", "data.root", "somewhere", "config.data.root"),
        ("byte", "model.heads", 3, "config.model.heads"),
        ("spatial", "data.families", "5x5-keys", "too large for config.model.canvas"),
        ("spatail", "steps", 1, "Did you mean spatial?"),
    ],
)
def test_a_mistake_is_refused_with_its_key(preset, key, value, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        load_config(f"configs/seq.py:{preset}", {key: value})


def test_flags_without_a_value_and_none():
    words = (
        "--config.model.remat --config.steps=5 --noconfig.model.notes --config.data.train_files=None --config.seed 3"
    )
    overrides = parse(["--config", "configs/text.py:blind", *words.split(), "--config.name=None"]).overrides
    config = load_config("configs/text.py:blind", overrides)
    assert (config.model.remat, config.steps, config.model.notes, config.data.train_files) == (True, 5, False, ())
    assert (config.seed, config.name) == (3, "text-blind")


def test_the_heads_bind_only_a_model_that_has_them():
    for name in ("cellular", "examples.conv_gru:ConvGru"):
        assert load_config("configs/seq.py", {"model.name": name, "model.width": 25}).model.width == 25
    with pytest.raises(InputError, match=r"config\.model\.rotary needs config\.model\.width \(36\)"):
        load_config("configs/laptop.py:byte-a", {"model.width": 36, "model.heads": 2})


def test_a_config_in_another_language_is_named(tmp_path):
    (tmp_path / "run.yaml").write_text("steps: 5")
    with pytest.raises(InputError, match="is YAML, but a config is a Python file"):
        load_config(str(tmp_path / "run.yaml"))


def test_the_laptop_presets_take_the_paper_s_shards_and_figures():
    papers = {"byte": "t2-mix-{}", "aux": "t3-aux-{}", "full_text": "t4-full-text-{}", "spatial": "t4-spatial-{}"}
    for name in (f"{model}-{mix}" for model in papers for mix in "abc"):
        row = PRESETS["laptop.py"][name]
        twin = papers[row.model].format(row.mix)
        ours, theirs = load_config(f"configs/laptop.py:{name}"), load_config(f"configs/paper.py:{twin}")
        assert row.published == PRESETS["paper.py"][twin].published and ours.readout == theirs.readout
        for key in ("train_shards", "valid_shards", "size"):
            assert getattr(ours.data, key) == getattr(theirs.data, key)
        assert ours.eval_every >= ours.steps and ours.select == "last"


@pytest.mark.parametrize("preset", ["byte-text", "spatial-text"])
def test_a_laptop_text_preset_has_room_for_any_trace_of_50_steps(preset):
    predictor = Predictor(load_config(f"configs/laptop.py:{preset}"))
    assert predictor.fits_context(lengths.longest(Family(3, 3, "keys", horizon=50), predictor.answers)).all()


@pytest.mark.parametrize(
    ("control", "keys"),
    [
        ("shuffled", {"model.memory"}),
        ("slots", {"model.memory", "model.slots"}),
        ("temporal", {"model.temporal_layers"}),
    ],
)
def test_a_laptop_control_changes_one_thing(control, keys):
    base, changed = (
        dict(flatten(dataclasses.asdict(load_config(f"configs/laptop.py:{name}-b")))) for name in ("spatial", control)
    )
    assert {key for key in base if base[key] != changed[key]} - {"name", "paper_run"} == keys
