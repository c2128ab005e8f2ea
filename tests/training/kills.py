"""Kills a run again and again, and holds its end to an unbroken run's, bit for bit.

python -m tests.training.kills --kills=50
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

import chex
import jax
from etils import epath

from maze_jax.runs.checkpoints import Checkpoints
from tests.support import logged
from tests.training.processes import finish_here, started, train_words, wait_for


def saved_steps(workdir):
    return [int(entry.name) for entry in Path(workdir).glob("checkpoints/*") if entry.name.isdigit()]


def run_with_kills(folder, changes, kills, seed):
    """Gives the number of kills that fell in the middle of a save."""
    moments, broken, mid_save = random.Random(seed), folder / "broken", 0
    changes = {**changes, "steps": 40 * kills + 20}
    for kill in range(kills):
        before = max(saved_steps(broken), default=0)
        with started(train_words(broken, changes)) as job:
            if kill % 5 == 4:
                time.sleep(moments.uniform(0, 8))  # While it starts, restores or compiles.
            else:
                wait_for(broken, f"checkpoints/{before + 20}*", job)
                time.sleep(moments.uniform(0, 0.2) * (kill > 0))
        mid_save += any(not (step / "commit_success.txt").exists() for step in broken.glob("checkpoints/*"))
        assert max(saved_steps(broken), default=0) >= before
        if (broken / "metrics.jsonl").exists():
            steps = [row["step"] for row in logged(broken)]
            assert steps == list(range(5, 5 * len(steps) + 1, 5))
    for name in ("broken", "unbroken"):
        finish_here(train_words(folder / name, changes))
    ends = [Checkpoints(epath.Path(folder / name)).newest() for name in ("broken", "unbroken")]
    chex.assert_trees_all_equal(*(end.groups for end in ends))
    assert logged(broken) == logged(folder / "unbroken")
    return mid_save


def file_data(folder):
    finish_here(["generate", "--family=2x3-keys", "--horizon=2", "--count=101", f"--out={folder}/set.jsonl", "--json"])
    return {f"data.{split}_files": folder / "set.jsonl" for split in ("train", "valid", "test")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, help="half on generated data, half on files")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", 1)  # As in the processes that are killed.
    for source, kills in (("generated data", arguments.kills // 2), ("files", -(-arguments.kills // 2))):
        with tempfile.TemporaryDirectory() as scratch:
            data = file_data(Path(scratch)) if source == "files" else {}
            mid_save = run_with_kills(Path(scratch), data, kills, arguments.seed)
        print(f"{source}: {kills} kills, {mid_save} with a save half written; the same weights and log as unbroken")
