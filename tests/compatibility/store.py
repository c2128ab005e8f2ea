"""Stores what a release makes, for `test_released.py`. With that release installed, or first on PYTHONPATH:

JAX_NUM_CPU_DEVICES=2 python -m tests.compatibility.store COMMIT
"""

import contextlib
import io
import json
import runpy
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from absl import flags

from maze_jax.main import main
from tests.compatibility import inputs

HERE = Path(__file__).resolve().parent
USER = HERE / "user"


class Release(NamedTuple):
    """What a release was the first to store, and the files in `user/` that were written against it."""

    config: str
    program: str
    runs: Sequence[str]
    inputs: Sequence[Callable[[], str]]


RELEASES = {
    "2b5b189": Release(
        "my_config.py", "program.py", ["per_step", "seq", "text", "own", "sft", "grpo"], [inputs.write_shards]
    ),
    "ea99984": Release(
        "worlds_config.py",
        "worlds_program.py",
        ["pool", "generator", "foreign", "sharded", "lm_memory"],
        [inputs.write_pool, inputs.write_foreign_records, inputs.write_language_model],
    ),
}


def call(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([*words, "--json"]) == 0
    return json.loads(printed.getvalue())


def train(release, name, *words):
    return call(f"--config={release.config}:{name}", f"--workdir=runs/{name}", *words)


def resume(release, name):
    """The result of two more steps, and their lines of the log."""
    result = train(release, name, "--config.steps=6")
    return result, [json.loads(line) for line in Path(f"runs/{name}/metrics.jsonl").read_text().splitlines()[4:]]


def run_program(release):
    return json.loads(json.dumps(runpy.run_path(release.program)["main"]()))


def without_owner(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def store(release, archive):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), tarfile.open(archive, "w:xz") as tar:
        shutil.copytree(USER, folder, dirs_exist_ok=True)
        written = [write() for write in release.inputs]
        for name in release.runs:
            train(release, name)
        expected = {name: {"eval": call("eval", f"--workdir=runs/{name}")} for name in release.runs}
        expected["program"] = run_program(release)
        # A run notes where it and its files were. The tests unpack it elsewhere, as a user who has moved it would.
        for file in [*Path("runs").glob("*/run.json"), *Path("runs").rglob("commit_success.txt")]:
            file.write_text(file.read_text().replace(str(Path.cwd()), "/moved"))
        for name in (*written, "runs"):
            tar.add(name, filter=without_owner)
        for name in release.runs:
            expected[name]["result"], expected[name]["log"] = resume(release, name)
        Path("expected.json").write_text(json.dumps(expected))
        tar.add("expected.json", filter=without_owner)


if __name__ == "__main__":
    flags.FLAGS.mark_as_parsed()
    store(RELEASES[sys.argv[1]], HERE / f"{sys.argv[1]}.tar.xz")
