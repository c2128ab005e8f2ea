"""The trainer stays easy to follow: a step's files, and how often a command reads what."""

import re
import sys
from collections import Counter
from pathlib import Path

import jax
import numpy as np

import maze_jax
from maze_jax.config import load_config
from maze_jax.runs.checkpoints import Checkpoints
from maze_jax.runs.folder import RunFolder
from maze_jax.training.step import State
from maze_jax.training.task import make_task
from maze_jax.training.weights import first_weights
from tests.support import ROOT
from tests.training.toy import Toy

PACKAGE = Path(maze_jax.__file__).parent


def files_that_run(function):
    files = set()

    def note(frame, event, _):
        if event == "call":
            files.add(frame.f_code.co_filename)

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return {Path(file).relative_to(PACKAGE).as_posix() for file in files if file.startswith(f"{PACKAGE}/")}


def test_the_architecture_page_names_each_file_of_the_main_jobs_step():
    task = make_task(load_config("configs/seq.py"))
    learner = task.learner(task.objective(), {})
    trainable = jax.eval_shape(lambda: first_weights(task).trainable)
    state = State(np.int32(0), trainable, jax.eval_shape(learner.optimizer.init, trainable))
    jax.clear_caches()  # Else a function that was traced before would not run again.
    files = files_that_run(lambda: jax.eval_shape(learner.program(state), *learner.arguments(state, [()], 1)))
    of_the_trainer = {file for file in files if not file.startswith(("env/", "text/"))} | {"training/loop.py"}

    section = (ROOT / "docs/architecture.md").read_text().partition("## One training step")[2].partition("\n## ")[0]
    assert of_the_trainer == set(re.findall(r"`([\w/]+\.py)`", section)) - {"configs/seq.py"}
    assert len(of_the_trainer) <= 12


def test_a_command_executes_its_config_once_and_reads_its_run_once(cli, tmp_path, monkeypatch):
    config = tmp_path / "mine.py"
    config.write_text(
        "from maze_jax.config import new_config\n"
        "print('executed')\n"
        "def get_config():\n"
        "    print('called')\n"
        "    return new_config('seq', {'steps': 6, 'batch_size': 8, 'steps_per_call': 1})\n"
    )

    def make_toy(config, *_):
        toy = Toy()
        object.__setattr__(toy, "config", config)
        return toy

    calls = Counter()

    def count(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: calls.update([name]) or method(*args))

    monkeypatch.setattr("maze_jax.api.training.make_task", make_toy)
    monkeypatch.chdir(tmp_path)
    assert cli(f"--config={config}").out.count("executed\n") == 1
    for name in ("description", "result"):
        count(RunFolder, name)
    count(Checkpoints, "_restore")
    resumed = cli(f"--config={config}", "--workdir=runs/mine", "--config.steps=8")
    assert resumed.status == 0 and resumed.out.count("executed\n") == resumed.out.count("called\n") == 1
    assert calls == {"description": 1, "result": 1, "_restore": 2}  # The second restores the frozen weights.


def test_the_package_uses_nothing_private_of_jax():
    assert not [file for file in PACKAGE.rglob("*.py") if "jax._src" in file.read_text()]
