"""Both tasks from training to play, each with a network of the user's."""

import shutil

import chex
import jax.numpy as jnp
import pytest

import maze_jax
from maze_jax.agents.explorer.network import ExplorerNetwork
from maze_jax.agents.ppo.network import PolicyNetwork
from maze_jax.agents.ppo.task import Experience, advantages
from maze_jax.config.loading import load_config
from maze_jax.config.players import PpoSettings
from maze_jax.experiments.plan import plan_sweep
from maze_jax.trees import take

TINY = {
    "steps": 8,
    "log_every": 2,
    "batch_size": 2,
    "model.width": 12,
    "optimizer.name": "adamw",
    "optimizer.learning_rate": 0.02,
    "optimizer.schedule": "constant",
    "optimizer.warmup_steps": 0,
    "data.families": "2x3-keys",
    "data.pool_size": 8,
    "data.eval_size": 1,
    "data.walk_steps": 16,
}


class Shallow(ExplorerNetwork):
    def read(self, features_CD, context, cells_Q):
        return jnp.tile(features_CD[cells_Q], 3)


class Forgetful(PolicyNetwork):
    def __call__(self, memory, *heard):
        return super().__call__(0 * memory, *heard)


@pytest.mark.slow
def test_the_explorer_trains_scores_and_is_not_a_strangers_way_to_run_code(tmp_path, cli):
    own = {"model.name": f"{__name__}:Shallow", "model.channels": 4, "search.beam": 1, "search.widenings": 0}
    run = maze_jax.train("configs/explorer.py", tmp_path / "run", TINY | own)
    assert run.history[-1]["loss"] < 0.9 * run.history[0]["loss"]

    played = cli("play", f"--player={run.workdir}", "--family=2x3-keys", "--count=1", "--json").json
    assert played["rhae70"] == run.result.test.rhae70 == 100 * run.result.test.accuracy
    assert played["errors"] == 0
    assert cli("report", run.workdir, "--json").json["comparison"][0]["mean"] == run.result.test.accuracy
    trained_on = maze_jax.render_map(take(run._stored.task.pool, 0))
    assert maze_jax.play(trained_on, run.workdir, max_steps=1).seen_records == 1

    shutil.copytree(run.workdir, tmp_path / "copy")
    with pytest.raises(maze_jax.InputError, match="trust_code"):
        maze_jax.load_player(tmp_path / "copy")


@pytest.mark.slow
def test_ppo_resumes_exactly_and_plays(tmp_path):
    settings = TINY | {"model.name": f"{__name__}:Forgetful", "steps": 4}
    whole = maze_jax.train("configs/explorer.py:ppo", tmp_path / "whole", settings)
    half = maze_jax.train("configs/explorer.py:ppo", tmp_path / "parts", settings | {"steps": 2})
    assert (half.weights["head.kernel"] != whole.weights["head.kernel"]).any()
    chex.assert_trees_all_equal(
        maze_jax.train("configs/explorer.py:ppo", half.workdir, settings).weights, whole.weights
    )

    report = maze_jax.play(player=whole.workdir, family="2x3-keys", count=1)
    assert (report.rhae70, report.errors) == (whole.result.test.rhae70, 0)


def test_a_sweep_does_not_choose_between_players_on_different_mazes():
    with pytest.raises(maze_jax.InputError, match=r"depend on config\.data\.families"):
        plan_sweep("configs/explorer.py", over={"data.families": ["3x3-keys", "stage:scored"]})


def test_advantages_stop_at_a_win_and_lean_on_the_last_value():
    def estimate(won):
        blank = Experience(*[None] * len(Experience._fields))
        steps = blank._replace(reward=jnp.array([0.0, 1, 0]), value=jnp.array([0.0, 0, 8]), won=jnp.array(won))
        return advantages(steps, PpoSettings(discount=0.5, trace_decay=0.5)).tolist()

    assert estimate([False, True, True]) == [0.25, 1]
    assert estimate([False, False, False]) == [1.25, 5]


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [("data.families", "files:mine", "not on files:mine"), ("model.name", "cellular", "module:Class")],
)
def test_a_setting_that_cannot_work_is_refused(key, value, cause):
    with pytest.raises(maze_jax.InputError, match=cause):
        load_config("configs/explorer.py", {key: value})
