"""Stores what a release makes, for `test_released.py`. With that release installed, or first on PYTHONPATH:

python tests/compatibility/store.py tests/compatibility/COMMIT.tar.xz
"""

import contextlib
import io
import json
import runpy
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from absl import flags

from maze_jax.main import main

USER = Path(__file__).resolve().parent / "user"
RUNS = ("per_step", "seq", "text", "own", "sft", "grpo")
GENERATE = ("generate", "--family=2x3-keys", "--horizon=2", "--count=6", "--shard_size=4", "--gzip", "--seed=3")


def call(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([*words, "--json"]) == 0
    return json.loads(printed.getvalue())


def train(name, *words):
    return call(f"--config=my_config.py:{name}", f"--workdir=runs/{name}", *words)


def resume(name):
    """The result of two more steps, and their lines of the log."""
    result = train(name, "--config.steps=6")
    return result, [json.loads(line) for line in Path(f"runs/{name}/metrics.jsonl").read_text().splitlines()[4:]]


def store(archive):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), tarfile.open(archive, "w:xz") as tar:
        shutil.copytree(USER, folder, dirs_exist_ok=True)
        call(*GENERATE, "--out=shards")
        for name in RUNS:
            train(name)
        expected = {name: {"eval": call("eval", f"--workdir=runs/{name}")} for name in RUNS}
        expected["program"] = runpy.run_path("program.py")["main"]()
        for name in ("shards", "runs"):
            tar.add(name, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))
        for name in RUNS:
            expected[name]["result"], expected[name]["log"] = resume(name)
        Path("expected.json").write_text(json.dumps(expected))
        tar.add("expected.json")


if __name__ == "__main__":
    flags.FLAGS.mark_as_parsed()
    store(Path(sys.argv[1]).resolve())
