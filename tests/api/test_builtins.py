"""The models that come with the package. The explorer is held to its score in tests/agents."""

import dataclasses
import json

import pytest

import maze_jax
from maze_jax.config.loading import read_config
from maze_jax.config.resuming import differences
from maze_jax.runs.builtin import builtin_files
from maze_jax.runs.model_file import find_run
from maze_jax.training.task import make_task

CELLULAR = "builtin:cellular"


def test_together_they_are_small():
    assert sum(file.stat().st_size for file in builtin_files().values()) < 8_000_000


@pytest.mark.parametrize("name", builtin_files())
def test_each_has_its_scores_and_a_command_that_gives_its_config(name):
    run = maze_jax.load_run(name)
    assert run.workdir == name
    assert run.card["scores"] and all(name in score["command"] for score in run.card["scores"])
    assert run.card["command"] in repr(maze_jax.report(name)).replace("\\", "")

    _, config_flag, *flags = run.card["command"].split()
    overrides = dict(flag.removeprefix("--config.").split("=") for flag in flags)
    config = make_task(read_config(config_flag.removeprefix("--config=")).load(overrides)).resolved_config()
    stored = make_task(find_run(name).config()).resolved_config()
    assert not differences(stored, dataclasses.replace(config, name=stored.name))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(maze_jax.InputError, match=CELLULAR):
        maze_jax.load_run("builtin:celular")


@pytest.mark.slow
def test_cellular_wins_generated_mazes_with_rivers_pits_and_an_exit_key():
    report = maze_jax.load_run(CELLULAR).play(family="stage:CLASSIC/HARD/rivers+pits/7x7", count=16)
    assert (report.winnable, report.shortest_wins, report.seen_records) == (16, 16, 0)


@pytest.mark.slow
def test_cellular_wins_the_real_classic_mazes_with_at_most_one_cycle_of_pits(shared):
    files = sorted((shared / "game/packs/CLASSIC").rglob("*.json"))
    pits = {file: json.loads(file.read_text())["config"]["systems"].get("pits_cfg", {}) for file in files}
    files = [file for file in files if not pits[file].get("enabled") or pits[file]["cycles"] == 1]
    report = maze_jax.load_run(CELLULAR).play(files)
    assert (len(files), report.wins, report.seen_records) == (46, 46, 0)
