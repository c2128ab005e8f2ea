import re
import runpy
import subprocess
import sys

import pytest

from maze_jax.config import load_config
from maze_jax.data.sources import files_for
from maze_jax.errors import InputError
from maze_jax.tasks import make_task
from tests.support import ROOT

PRESETS = {file.name: runpy.run_path(str(file))["PRESETS"] for file in (ROOT / "configs").glob("*.py")}
WORLD_FILES = [file for file in sorted(PRESETS) if not file.startswith("alphamaze")]
PUBLISHED = [name for name, row in PRESETS["paper.py"].items() if row.published != "-"]


@pytest.mark.parametrize("spec", [f"configs/{file}:{name}" for file in WORLD_FILES for name in PRESETS[file]])
def test_every_preset_builds_a_model_that_fits_its_data(spec):
    config = load_config(spec)
    predictor = make_task(config).predictor
    predictor.check_families(config.sets("families") + config.sets("eval_families"))
    assert predictor.blueprint.shapes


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


def test_model_sizes_are_the_papers():
    def size(name):
        shapes = make_task(load_config(f"configs/paper.py:{name}")).predictor.blueprint.shapes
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


def test_a_refusal_does_not_import_jax():
    script = (
        "import sys; from maze_jax.main import main; "
        "print(main(['--config=configs/seq.py', '--config.stpes=1']), 'jax' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == ["2", "False"]
    assert len(done.stderr.splitlines()) == 1
