"""The README and the tutorial, run as they are written but with less work, and the commands of all other pages."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import maze_jax.env
from configs import paper
from maze_jax.api.serving import GameServer
from maze_jax.commands.parser import parse
from maze_jax.text.sentences import SENTENCES
from maze_jax.training.task import make_task
from maze_jax.training.weights import first_weights
from tests.support import LEARNT, ROOT, as_flags, config_for, position_record, write_lines

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MAIN_JOB = ["--config=configs/seq.py"]
TINY_GRU = {"steps": 2, "model.width": 4, "model.options.kernel": 5, "optimizer.name": "adamw", "data.eval_size": 8}


def blocks(page):
    """Returns each block of code as the name under which to save it, if any, its language and its text."""
    return re.findall(r"(?:as `(\S+)`:\n\n)?^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(script):
    lines = script.replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines if not line.startswith("#")]


def shortened(words):
    """Returns the words of a `maze-jax` command with flags added that make it cheap."""
    if words == MAIN_JOB:
        return [*words, *as_flags(LEARNT), "--workdir=runs/seq"]
    if "--config=mine.py" in words:
        return [*words, *as_flags(TINY_GRU)]
    if words[0] == "eval" and any(word.startswith("--family") for word in words):
        return [*words, "--count=8"]
    if words[0] == "play":
        return [*words, "--count=2"]
    if words[0] == "serve":
        return [*words, "--port=0", "--no_browser"]
    return words


def make_recipe(target):
    """Returns what `make` would run. `.ci/run` and `.ci/install` do the installing and the testing for real."""
    command = ["make", "--dry-run", "--always-make", "--no-print-directory", target, "VENV=.venv", "ARGS="]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def follow(cli, capsys, tmp_path, monkeypatch):
    """Returns a function that follows a page in an empty folder, and returns what each of its steps printed."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(GameServer, "run", lambda server: server._server.close())  # tests/page/ uses the server.

    def run(program, *words):
        if program == "make":
            return make_recipe(*words)
        if program == "cp":
            return shutil.copy(*words)
        if program == "source":
            assert words == (".venv/bin/activate",)
            return ""
        assert program == "maze-jax"
        outcome = cli(*shortened(list(words)))
        assert outcome.status == 0, (words, outcome.err)
        return outcome.out

    def follow_page(name):
        printed = {}
        for file, language, code in blocks(ROOT / name):
            if file:
                Path(file).write_text(code)
            elif language == "python":
                exec(code, {})
                printed["python"] = capsys.readouterr().out
            elif language == "bash":
                printed |= {" ".join(words): run(*words) for words in commands(code)}
        return printed

    return follow_page


def output_of(printed, part):
    [output] = [output for command, output in printed.items() if part in command]
    return output


@pytest.mark.slow
def test_the_readme_runs(follow):
    printed = follow("README.md")
    assert printed["make run"].split()[-3:] == ["-m", "maze_jax.main", *MAIN_JOB]  # The tutorial's test runs that.
    assert "-m pytest" in printed["make test"]
    assert Image.open("game.gif").n_frames > 1
    assert "Ignore rivers" in output_of(printed, "builtin:cellular")
    assert "http://127.0.0.1:" in printed["maze-jax serve"]


@pytest.mark.slow
def test_the_tutorial_runs(follow, learnt):
    shutil.copytree(learnt, "runs/seq")  # The main job then finds its training done.
    printed = follow("docs/tutorial.md")

    assert "pip install" in printed["make install"]
    assert printed["maze-jax show --family=3x4-rivers --horizon=4 --seed=1"] in (ROOT / "docs/tutorial.md").read_text()
    assert "Ignore rivers" in printed["maze-jax --config=configs/seq.py"]
    assert printed["maze-jax eval --workdir=model.safetensors"] == printed["maze-jax eval --workdir=runs/seq"]
    assert Image.open("video.gif").n_frames == 5
    assert printed["python"].splitlines()[0].endswith("<POS>(2, 2)</POS>")
    assert "Chosen on validation" in output_of(printed, "sweep")
    assert "Won in" in output_of(printed, "play --player=my_player")
    assert "Won in" in output_of(printed, "play --player=builtin:explorer")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_in_the_manual_has_flags_that_exist(page):
    for _, language, code in blocks(page):
        if language != "bash":
            continue
        for program, *words in commands(code):
            if program == "maze-jax":
                assert parse(words).verb


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: maze_jax\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert set(maze_jax.__all__) - set(maze_jax.env.__all__) == set(listed)


def test_the_results_have_every_published_run_of_the_presets():
    rows = re.findall(r"\| `(t[\w-]+)` \| ([\d. /]+) \|", (ROOT / "docs/results.md").read_text())
    in_manual = {name: [float(score) for score in scores.split("/")] for name, scores in rows}
    published = {name: row.published for name, row in paper.PRESETS.items() if row.published != "-"}
    assert in_manual == {name: [float(score) for score in scores.split("/")] for name, scores in published.items()}


def test_the_readme_is_short():
    assert len((ROOT / "README.md").read_text().splitlines()) <= 90


def test_the_game_s_page_quotes_real_sentences():
    section = (ROOT / "docs/game.md").read_text().partition("### The sentences")[2].partition("\n## ")[0]
    quoted = re.findall(r"^\| (You .*?) \|", section, re.MULTILINE)
    assert len(quoted) == 12 and set(quoted) <= set(SENTENCES)


def test_the_whole_model_of_the_guide_scores_even_without_its_call_of_super(tmp_path, monkeypatch):
    [source] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-model.md").read_text(), re.DOTALL)
    (tmp_path / "stepper.py").write_text(source.replace("super().__init__(config, rngs)", "pass"))
    monkeypatch.syspath_prepend(tmp_path)
    records = write_lines(tmp_path / "set.jsonl", [position_record()])
    config = config_for("seq", {"model.name": "stepper:Stepper", "model.width": 4, "data.valid_files": str(records)})
    task = make_task(config)
    scores = task.evaluate(first_weights(task), "valid")
    assert scores.records == 1 and scores.loss > 0
