"""A small checkout, and stand-ins for every program that would reach a cluster or train.

Set LAUNCH_BASH to run the scripts with another bash, such as 3.2.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


class World:
    def __init__(self, path):
        self.path, self.checkout = path, path / "my checkout"
        shutil.copytree(Path(__file__).parent / "stand_ins", path / "bin")
        (path / "bin/python3").symlink_to("python")
        (path / "bin/ssh-keygen").symlink_to("ssh-add")
        for folder in ("launch", "configs"):
            shutil.copytree(ROOT / folder, self.checkout / folder)
        for file in ("pyproject.toml", "constraints.txt", ".venv/big", "runs/old"):
            (self.checkout / file).parent.mkdir(exist_ok=True)
            (self.checkout / file).touch()
        for folder in ("calls", "scratch"):
            (path / folder).mkdir()
        self.env = {
            "PATH": f"{path / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(path),
            "TMPDIR": str(path / "scratch"),
            "LANG": "C.UTF-8",
            "WORLD": str(path),
            "PYTHON": str(path / "bin/python"),
            "PYTHONPATH": str(ROOT),
            "REAL_PYTHON": sys.executable,
        }

    def start(self, script, *words):
        # A suite started in the background ignores SIGINT, and bash cannot trap what it inherits as ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return subprocess.Popen(
            [os.environ.get("LAUNCH_BASH", "bash"), f"launch/{script}.sh", *words],
            cwd=self.checkout,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def finish(self, process, status=0):
        try:
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
        assert process.returncode == status, err
        return subprocess.CompletedProcess(process.args, status, out, err)

    def run(self, script, *words, status=0):
        return self.finish(self.start(script, *words), status)

    def answer(self, file, *answers):
        (self.path / file).write_text("".join(f"{answer}\n" for answer in answers))

    def calls(self, *prefix):
        """What followed the prefix in each call of a stand-in, in order."""
        files = sorted((self.path / "calls").iterdir(), key=lambda file: int(file.name))
        calls = [file.read_bytes().decode().split("\0")[:-1] for file in files]
        return [call[len(prefix) :] for call in calls if tuple(call[: len(prefix)]) == prefix]

    def runs(self):
        return self.calls("python", "-m", "maze_jax.main")

    def wait_for(self, *files):
        """The text of files that the stand-ins are about to write."""
        paths, deadline = [self.path / file for file in files], time.monotonic() + 30
        while not all(path.exists() and path.read_text() for path in paths):
            assert time.monotonic() < deadline, f"{files} did not appear"
            time.sleep(0.02)
        return [path.read_text().strip() for path in paths]

    def saved(self):
        return sorted(file.suffix[1:] for file in self.path.glob("saved.*"))


@pytest.fixture
def world(tmp_path):
    yield World(tmp_path)
    (tmp_path / "go").touch()  # Ends any stand-in that still waits.


@pytest.fixture
def awkward():
    """Flags that any lapse in quoting would change."""
    values = ["two  spaces ", 'it\'s "so"', "$HOME $$ $(id) `id`", "a\nb\n", "*", "\\n\\ & ; # {x} %s é", ""]
    overrides = [f"--config.key{number}={value}" for number, value in enumerate(values)]
    return ["--config=configs/seq.py:byte", *overrides, "--workdir=/mnt/all hosts/run"]
