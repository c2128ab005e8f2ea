"""Sharded weights give the losses of replicated ones, and their checkpoints suit any devices."""

import chex
import pytest

from tests.support import as_flags, logged
from tests.training.processes import finish, finish_here

pytestmark = pytest.mark.slow

# Few arrays divide by three devices, and the devices' replies fall in different buckets.
JOB = {
    "model.width": 8,
    "model.heads": 2,
    "model.layers": 1,
    "data.family": "3x3-dfs",
    "data.length_groups": 2,
    "data.eval_size": 6,
    "batch_size": 12,
    "microbatches": 2,
    "optimizer.schedule": "constant",
    "optimizer.warmup_steps": 0,
    "optimizer.clip_norm": 0.1,
    "log_every": 1,
}


def train(workdir, changes, **layout):
    words = ["--config=configs/alphamaze_sft.py", f"--workdir={workdir}", "--json", *as_flags(JOB | changes)]
    if layout:
        finish(words, **layout)
    else:
        finish_here(words)
    return [(row["loss"], row["grad_norm"]) for row in logged(workdir)]


def test_a_run_moves_between_sharded_and_replicated_devices_and_ends_as_an_unbroken_one(tmp_path):
    train(tmp_path / "moved", {"steps": 3, "shard_weights": True}, processes=2)
    train(tmp_path / "moved", {"steps": 6})
    moved = train(tmp_path / "moved", {"steps": 9, "shard_weights": True}, devices=3)
    assert len(moved) == 9 and moved[-1][0] < moved[0][0]
    chex.assert_trees_all_close(moved, train(tmp_path / "unbroken", {"steps": 9}), rtol=1e-3)


def test_sharded_adamw_gives_the_replicated_losses(tmp_path):
    adamw = {"steps": 5, "optimizer.name": "adamw", "data.length_groups": 1}
    sharded = train(tmp_path / "sharded", adamw | {"shard_weights": True}, devices=3)
    assert sharded[-1][0] < sharded[0][0]
    chex.assert_trees_all_close(sharded, train(tmp_path / "replicated", adamw), rtol=1e-3)
