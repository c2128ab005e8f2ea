"""Each product's evaluation options, and the recipe in docs/extending.md that adds one."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from maze_jax.commands.parser import parse
from maze_jax.config.alphamaze import AlphaMazeOptions
from maze_jax.config.families import Family
from maze_jax.config.options import options_of, parse_options
from maze_jax.config.world import WorldOptions
from maze_jax.errors import InputError
from maze_jax.training.task import make_task
from maze_jax.world.answers import SENTENCE
from maze_jax.world.data import lengths
from tests.support import ROOT, config_for


def test_a_task_gets_its_own_typed_options():
    given = {"family": "3x3-keys,4x4-pits", "seed": 0, "depth": "4", "temperature": None, "other_maze": False}
    assert parse_options("text", "eval", given) == WorldOptions(family=("3x3-keys", "4x4-pits"), seed=0, depth=4)
    assert parse_options("alphamaze_grpo", "suite", {"temperature": 0}) == AlphaMazeOptions(temperature=0.0)


@pytest.mark.parametrize(
    ("task", "verb", "given", "cause"),
    [
        ("seq", "eval", {"other_maze": True}, "--other_maze does not apply to a run of the seq task"),
        ("seq", "eval", {"depth": 2}, "--depth does not apply to a run of the seq task"),
        ("lm_memory", "eval", {"certify": True}, "--certify does not apply"),
        ("text", "suite", {"depth": 2}, "depth is not an option of suite"),
        ("seq", "eval", {"cuont": None}, "cuont is not an option of eval"),
        ("seq", "eval", {"data": "a.jsonl", "seed": 0}, "--seed does not apply to --data"),
        ("alphamaze_sft", "eval", {"data": "a.jsonl", "any_level": True}, "--any_level does not apply to --data"),
        ("alphamaze_sft", "eval", {"samples": 1025}, "samples is 1025, but must be at most 1,024"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(task, verb, given, cause):
    with pytest.raises(InputError, match=cause):
        parse_options(task, verb, given)


def test_the_flags_are_the_options():
    flags = parse(["eval", "--temperature=0.5", "--other_maze", "--policy=goal"])
    assert (flags.temperature, flags.other_maze, flags.policy, flags.count) == (0.5, True, "goal", None)
    assert options_of("eval").keys() - vars(flags).keys() == {"mistakes"}
    with pytest.raises(InputError, match="--count: its value is 0, but must be at least 1"):
        parse(["eval", "--count=0"])


@pytest.mark.slow
def test_the_manuals_diff_adds_a_flag_and_a_keyword(learnt, tmp_path):
    shutil.copytree(ROOT / "maze_jax", tmp_path / "maze_jax")
    section = (ROOT / "docs/extending.md").read_text().partition("## An evaluation option")[2]
    changes = re.findall(r"^--- (\S+)\n (.*\n)((?:\+.*\n)+)", section.partition("\n## ")[0], re.MULTILINE)
    assert len(changes) == 2
    for name, line, added in changes:
        text = (tmp_path / name).read_text()
        assert text.count(line) == 1
        (tmp_path / name).write_text(text.replace(line, line + re.sub(r"^\+", "", added, flags=re.MULTILINE)))

    program = """
import sys, maze_jax, maze_jax.main
assert maze_jax.main.main(["eval", f"--workdir={sys.argv[1]}", "--first=3", "--json"]) == 0
assert maze_jax.load_run(sys.argv[1]).evaluate(first=3).records == 3
"""
    done = subprocess.run([sys.executable, "-c", program, learnt], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["records"] == 3


def test_the_context_option_decides_what_must_fit_and_leaves_the_config_alone():
    """The spatial model draws a map in its frame, so only a START block takes room in its text."""
    text = lengths.longest(Family.parse("3x3-keys-1step"), SENTENCE)
    task = make_task(config_for("text", {"model.name": "spatial", "model.context_length": int(text.steps[0])}))
    blind = task.splits_for(WorldOptions(context="start", depth=3))
    assert task.predictor.fits_context(text).all() and not blind.predictor.fits_context(text).any()
    assert blind.predictor.is_blind and blind.depth == 3 and blind.config == task.predictor.config
