"""Sharded weights give the losses of replicated ones, and their checkpoints suit any devices."""

import chex
import pytest

from tests.support import as_flags, logged
from tests.training.processes import finish

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("unoptimised_module")]

# Few arrays divide by three devices, and the devices' replies fall in different buckets.
JOB = {
    "model.width": 8,
    "model.heads": 2,
    "model.layers": 2,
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


def test_a_run_moves_between_sharded_and_replicated_devices_and_ends_as_an_unbroken_one(tmp_path):
    def train(name, steps, sharded, **layout):
        flags = as_flags(JOB | {"steps": steps, "shard_weights": sharded})
        finish(["--config=configs/alphamaze_sft.py", f"--workdir={tmp_path / name}", "--json", *flags], **layout)
        return [(row["loss"], row["grad_norm"]) for row in logged(tmp_path / name)]

    train("moved", 3, True, processes=2)
    train("moved", 6, False)
    moved, unbroken = train("moved", 9, True, devices=3), train("unbroken", 9, False)
    assert len(moved) == 9 and moved[-1][0] < moved[0][0]
    chex.assert_trees_all_close(moved, unbroken, rtol=1e-3)
