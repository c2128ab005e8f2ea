"""A score belongs to the weights and the code that were trained."""

import shutil
import sys
from pathlib import Path

import pytest

import maze_jax
from tests.support import position_record, write_lines

pytestmark = pytest.mark.slow
MODEL = """\
import jax.numpy as jnp
from tests.world.own_models import Small


class Scaled(Small):
    def __init__(self, config, rngs):
        super().__init__(config, rngs)
        self.table = jnp.cos(jnp.arange(config.model.width))

    def cell_logits(self, example, key, edit):
        return self.features(example) @ self.table
"""
FILES = {f"data.{split}_files": "set.jsonl" for split in ("train", "valid", "test")}
SETTINGS = FILES | {"model.name": "edited:Scaled", "model.width": 4, "steps": 2, "batch_size": 2}


def write_model(text):
    Path("edited.py").write_text(text)
    sys.modules.pop("edited", None)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write_lines(Path("set.jsonl"), [position_record(), position_record(actions=["up"], target="<POS>(0, 0)</POS>")])
    write_model(MODEL)
    yield maze_jax.train("configs/seq.py", "run", SETTINGS)
    sys.modules.pop("edited", None)


def test_a_run_keeps_its_own_weights_log_and_result(run):
    shutil.rmtree("run")
    other = maze_jax.train("configs/seq.py", "run", SETTINGS | {"seed": 1})
    for array in run.weights.values():
        array[...] = 0
    run.history.clear()
    assert run.evaluate(split="valid").loss == run.result.valid.loss != other.result.valid.loss
    assert run.history[-1]["valid/loss"] == run.result.valid.loss


def test_code_that_computes_something_else_is_refused_and_a_rewording_is_not(run, cli):
    write_model(
        MODEL.replace(
            "self.features(example) @ self.table", "(self.table * self.features(example)).sum(-1)  # The same."
        )
    )
    assert maze_jax.load_run("run").step == 2

    write_model(MODEL.replace("jnp.cos", "jnp.sin"))
    refused = cli("eval", "--workdir=run", "--trust_code")
    assert refused.status == 2 and "edited:Scaled has changed" in refused.err and not refused.out
    with pytest.raises(maze_jax.InputError, match="has changed"):
        maze_jax.load_run("run", "first")
    with pytest.raises(maze_jax.InputError, match="has changed"):
        maze_jax.train("configs/seq.py", "run", SETTINGS | {"steps": 3})
