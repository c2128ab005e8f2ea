"""Each model has its own keys, in one dataclass beside it."""

import dataclasses
import json
import re
import sys

import chex
import jax
import numpy as np
import pytest

from maze_jax import parse_map
from maze_jax.config import load_config
from maze_jax.config.fields import bounded, convert
from maze_jax.config.loading import freeze
from maze_jax.config.models import ModelConfig, upgrade_model_keys
from maze_jax.config.registry import MODELS
from maze_jax.config.resuming import differences
from maze_jax.devices.memory import check_weights_fit
from maze_jax.errors import InputError
from maze_jax.experiments.plan import default_workdir, plan_sweep
from maze_jax.models import PointerModel
from maze_jax.models.cellular import Cellular
from maze_jax.models.loading import model_spec, resolve_model
from maze_jax.training.task import make_task
from maze_jax.trees import stack
from maze_jax.world.data.stream import WalkBatch
from maze_jax.world.data.walks import Shape, blank_walks
from tests.support import ROOT, config_for

ROOM = "+---+---+---+\n| S   K   T |\n+   +   +   +\n|           |\n+   +   +   +\n|            \n+---+---+---+"


@dataclasses.dataclass(frozen=True)
class WindowConfig(ModelConfig):
    window: tuple[int, ...] = bounded((3, 3), 1)
    stride: int | None = dataclasses.field(default=None, metadata={"help": "the step between windows"})

    def check(self, config):
        if len(self.window) != 2:
            raise InputError("the window has two sides")


class Window(PointerModel):
    config_class = WindowConfig


class Variant(Cellular):
    pass


@pytest.fixture
def mine(monkeypatch):
    """Makes this file's models importable as `mine:Class`."""
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])


def stored(config):
    return json.loads(json.dumps(dataclasses.asdict(config)))


def with_all_keys(name, **changes):
    """A config as the releases stored it, in which every model had the keys of all models."""
    model = {}
    for built_in in MODELS:
        model |= stored(config_for("seq", {"model.name": built_in}))["model"]
    assert len(model) >= 36
    return {"task": "seq", "model": model | {"name": name} | changes}


def apply_the_manual_s_diff(heading, tmp_path, monkeypatch):
    section = (ROOT / "docs/extending.md").read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    [diff] = re.findall(r"^\+\+\+ b/maze_jax/models/cellular.py\n(.*?)```", section, re.M | re.S)
    source = (ROOT / "maze_jax/models/cellular.py").read_text()
    for hunk in re.split(r"^@@.*\n", diff, flags=re.M)[1:]:
        before, after = ("".join(line[1:] for line in hunk.splitlines(True) if line[0] != sign) for sign in "+-")
        assert source.count(before) == 1
        source = source.replace(before, after)
    module = f"edited_{tmp_path.name}"
    (tmp_path / f"{module}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(MODELS, "cellular", f"{module}:Cellular")


def test_the_manual_s_diff_adds_a_loss_term_and_a_metric(tmp_path, monkeypatch):
    apply_the_manual_s_diff("A loss term and a metric", tmp_path, monkeypatch)
    small = {"model.width": 4, "model.layers": 1, "data.families": "3x3-keys", "data.horizons": "1"}
    shape = Shape(3, 3, 1)
    walks = blank_walks(shape, 2)
    walks = walks.replace(maze=stack([parse_map(ROOM)] * 2), position=np.int32([[2, 2], [2, 1]]))

    def loss_with(weight):
        task = make_task(config_for("seq", small, {"model.entropy_weight": weight}))
        objective = task.objective()
        assert objective.metric_names == ("accuracy", "distance") and "distance" in objective.shown
        keys = jax.random.split(jax.random.key(0))
        return jax.jit(lambda: objective.bucket_loss(shape, task.init(keys[0]), WalkBatch(walks, keys), keys))()

    plain, penalised = loss_with(0), loss_with(1)
    assert 0 < (penalised.total - plain.total) / 2 <= np.log(9)
    total, count = plain.metrics["distance"]
    assert count == 2 and 1 <= total <= 7  # Both rows have one answer, and their true cells are neighbours.


def test_the_manual_s_diff_adds_a_key(tmp_path, monkeypatch):
    older = stored(config_for("seq", {"model.width": 4, "model.layers": 1}))
    apply_the_manual_s_diff("A model's key", tmp_path, monkeypatch)

    def first_kernel(config):
        return jax.jit(lambda key: model_spec(config).init(key)["reader.embed.kernel"])(jax.random.key(0))

    scaled = config_for("seq", {"model.width": 4, "model.layers": 1, "model.embed_scale": "2"})
    chex.assert_trees_all_close(first_kernel(scaled), 2 * first_kernel(freeze(older)), rtol=1e-6)
    assert stored(scaled)["model"]["embed_scale"] == 2
    assert "model.embed_scale" in config_for("seq", {"model.name": "byte"}).unused_keys()
    with pytest.raises(InputError, match=r"config\.model\.embed_scale is -1\.0, but must be at least 0"):
        config_for("seq", {"model.embed_scale": -1})


def test_another_model_s_key_is_left_out_and_named():
    config = load_config("configs/text.py", {"model.name": "byte"})
    assert "reach" not in stored(config)["model"]
    assert config.unused_keys()["model.reach"] == "the byte model does not use it"
    with pytest.raises(InputError, match=r"--over=model\.reach would train the same run again"):
        plan_sweep("configs/seq.py:byte", over={"model.reach": [1, 2]})


def test_a_user_s_key_may_default_to_none_and_have_metadata_of_its_own(mine):
    config = resolve_model(load_config("configs/seq.py", {"model.name": "mine:Window", "model.stride": "2"}))
    assert config.model.stride == 2
    check_weights_fit(config, {}, [])


def test_a_user_s_model_declares_keys_in_the_same_way(mine):
    def resolved(**keys):
        changes = {f"model.{key}": value for key, value in keys.items()}
        return resolve_model(load_config("configs/text.py", {"model.name": "mine:Window"} | changes))

    config = resolved(window="5,1")
    assert config.model.window == (5, 1) and resolved().model.window == (3, 3)
    assert resolve_model(freeze(stored(config))) == config
    assert differences(freeze(stored(config)), config) == []
    assert differences(freeze(stored(config)), resolved()) == ["config.model.window was (5, 1), now (3, 3)"]
    for keys, cause in [
        ({"windw": 1}, r"did you mean config\.model\.window"),
        ({"window": "0,1"}, "must be at least 1"),
        ({"window": 1}, "two sides"),
    ]:
        with pytest.raises(InputError, match=cause):
            resolved(**keys)


def test_reading_a_config_does_not_import_a_user_s_model():
    values = {"task": "seq", "model": {"name": "no_such_module:Model", "window": [5, 1]}}
    assert freeze(values).model.window == (5, 1)
    for key in ("check", "__class__", "a b", "class"):
        with pytest.raises(InputError, match="is not a config key"):
            freeze({"task": "seq", "model": {"name": "no_such_module:Model", key: 1}})


@pytest.mark.parametrize("name", ["cellular", "byte", "mine:Variant", "mine:Window"])
def test_a_config_with_the_keys_of_all_models_opens_and_resumes(name, mine):
    upgraded = upgrade_model_keys(with_all_keys(name, reach=1))
    wanted = resolve_model(config_for("seq", {"model.name": name, "model.reach": 1}))
    assert "canvas" not in upgraded["model"] and upgrade_model_keys(upgraded) == upgraded
    assert resolve_model(freeze(upgraded)) == wanted
    assert differences(freeze(upgraded), wanted) == []
    other = resolve_model(config_for("seq", {"model.name": name, "model.reach": 2}))
    assert bool(differences(freeze(upgraded), other)) == hasattr(wanted.model, "reach")


def test_a_command_that_names_another_model_finds_the_folder_of_the_last_release():
    assert default_workdir("configs/seq.py", {"model.name": "spatial"}) == "runs/seq-338065b8"
    own = {"model.name": "examples.sentence_gru:SentenceGru"}
    assert default_workdir("configs/text.py", own) == "runs/text-63ce1f7d"


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (float, " .5", 0.5),
        (int, "10_000", 10_000),
        (int, np.int64(3), 3),
        (bool, "No", False),
        (int | None, "None", None),
        (str, ROOT, str(ROOT)),
        (tuple[str, ...], '("a,b", "c")', ("a,b", "c")),
        (tuple[int, ...] | None, "1, 2", (1, 2)),
    ],
)
def test_a_value_is_read_as_people_write_it(kind, value, expected):
    converted = convert("it", kind, value)
    assert converted == expected and type(converted) is type(expected)
