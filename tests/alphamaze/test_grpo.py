"""GRPO's options against plain arithmetic, and what a run tells its user."""

import math
import sys

import chex
import jax
import numpy as np
import pytest

import maze_jax
from examples.progress_reward import progress
from maze_jax.alphamaze.grpo_loss import PerTokenLogps, advantages, grpo_loss
from maze_jax.alphamaze.own_reward import OwnReward
from maze_jax.alphamaze.scores import pass_at
from maze_jax.config.alphamaze import GrpoSettings
from maze_jax.config.loading import load_config
from maze_jax.errors import InputError, RunError
from maze_jax.runs.checkpoints import Checkpoints
from maze_jax.runs.folder import RunFolder
from maze_jax.training.stored import open_run
from maze_jax.training.task import make_task
from tests.alphamaze.jobs import MODEL, SMALL, words_for
from tests.support import config_for

OWN = np.log([[[0.5, 0.25], [0.1, 0.9]]])
COUNTED, REWARDS = np.array([[[True, True], [True, False]]]), np.array([[3.0, 1.0]])


def loss_and_gradient(settings, **others):
    def mean(own):
        loss = grpo_loss(PerTokenLogps(own, **others), COUNTED, REWARDS, GrpoSettings(**settings))
        return loss.total / loss.weight, loss

    (value, loss), gradient = jax.value_and_grad(mean, has_aux=True)(OWN)
    return value, gradient[0], loss


def test_the_published_loss():
    beta, advantage = 0.04, 1 / (math.sqrt(2) + 1e-4)
    kl = [(0.5 + math.log(2) - 1 + 0) / 2, 2 - math.log(2) - 1]
    value, gradient, loss = loss_and_gradient({}, reference=np.log([[[0.25, 0.25], [0.2, 0.001]]]))
    np.testing.assert_allclose(loss.kl_BG, [kl], rtol=1e-5)
    np.testing.assert_allclose(value, (beta * kl[0] - advantage + beta * kl[1] + advantage) / 2, rtol=1e-4)
    expected = [[(beta * (1 - 0.5) - advantage) / 2, -advantage / 2], [beta * (1 - 2) + advantage, 0]]
    np.testing.assert_allclose(gradient, np.array(expected) / 2, rtol=1e-5)
    assert load_config("configs/alphamaze_grpo.py:published").grpo == GrpoSettings(reward="paper")


@pytest.mark.parametrize(("scale", "divisor"), [("deviation", 0.5), ("mean", 0.25), ("none", 1 - 1e-4)])
def test_each_scale_of_the_advantages(scale, divisor):
    found = advantages(np.array([[1.0, 0, 0, 0], [-1.0, 0, 0, 0], [0, 0, 0, 0], [2, 2, 2, 2]]), scale)
    expected = np.array([0.75, -0.25, -0.25, -0.25]) / (divisor + 1e-4)
    np.testing.assert_allclose(found, [expected, -expected, [0] * 4, [0] * 4], rtol=1e-5)


def test_averaged_over_tokens_a_long_completion_weighs_more():
    value, gradient, _ = loss_and_gradient({"advantage_scale": "none", "average_over": "tokens", "beta": 0})
    np.testing.assert_allclose(value, (-1 - 1 + 1) / 3, rtol=1e-5)
    np.testing.assert_allclose(gradient, np.array([[-1, -1], [1, 0]]) / 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("ratios", "gains", "slopes"),
    [
        ([1.5, 1.1, 0.5], [1.2, 1.1, -0.8], [0, -1.1, 0]),  # Far enough the right way, a token teaches no more.
        ([0.5, 1.0, 1.5], [0.5, 1.0, -1.5], [-0.5, -1.0, 1.5]),
    ],
)
def test_the_ratio_is_clipped_only_where_it_has_moved_the_right_way(ratios, gains, slopes):
    settings = {"advantage_scale": "none", "average_over": "tokens", "beta": 0}
    value, gradient, loss = loss_and_gradient(settings, old=OWN - np.log([*ratios, 99]).reshape(2, 2))
    np.testing.assert_allclose(value, -sum(gains) / 3, rtol=1e-5)
    np.testing.assert_allclose(gradient.ravel(), np.array([*slopes, 0]) / 3, rtol=1e-5)
    assert loss.clipped == slopes.count(0)


def test_pass_at_k_counts_the_sets_of_k_samples_with_a_success():
    assert pass_at(np.array([0, 1, 3]), 3) == pytest.approx({"1": 4 / 9, "2": (0 + 2 / 3 + 1) / 3, "3": 2 / 3})


@pytest.mark.slow
def test_a_batch_serves_several_updates_without_a_reference_model(half_trained, tmp_path, capsys):
    job = SMALL | {"model.from_run": str(half_trained), "steps": 6, "batch_size": 8, "log_every": 2}
    job |= {"grpo.updates": 3, "grpo.beta": 0.0, "grpo.clip": 0.01, "grpo.average_over": "tokens"}
    job |= {"optimizer.name": "adamw", "optimizer.warmup_steps": 0, "optimizer.learning_rate": 1e-3}
    run = maze_jax.train("configs/alphamaze_grpo.py", tmp_path, job)
    assert "reward=" in capsys.readouterr().err
    assert all(row["kl"] is None and 0 < row["clipped"] < 2 / 3 for row in run.history)
    saved = Checkpoints(RunFolder(tmp_path).path).newest()
    assert {int(x) for name, x in saved.groups["optimizer"].items() if name.endswith("count")} == {6 * 3}
    stored = open_run(str(tmp_path))
    learner = stored.task.learner(stored.task.objective(), stored.weights.frozen)
    assert learner.frozen and not any(isinstance(array, jax.Array) for array in learner.frozen.values())

    assert [line["step"] for line in run.samples] == [2] * 4 + [4] * 4 + [6] * 4
    assert all(line["solved"] == (line["reward"] >= 1) for line in run.samples)
    marked = [{"Prompt": line["Prompt"], "Response": line["completion"]} for line in run.samples]
    assert maze_jax.check(marked).mismatches == sum(not line["solved"] for line in run.samples)

    scores = run.evaluate(samples=4)
    assert scores.solved == run.result.test.solved
    for own in (scores, scores.start):
        assert 0 < own.pass_at["1"] < own.pass_at["2"] < own.pass_at["4"] <= 1
    assert "pass@4" in str(scores)


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """A user's module, whose `pay` passes each call to its `reward`."""
    (tmp_path / "my_rewards.py").write_text("def pay(maze, completion):\n    return reward(maze, completion)\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("my_rewards")
    del sys.modules["my_rewards"]


@pytest.mark.slow
def test_a_reward_that_fails_leaves_a_run_that_resumes_as_if_it_had_not(half_trained, mine, tmp_path):
    job = SMALL | {"model.from_run": str(half_trained), "steps": 12, "batch_size": 4, "grpo.group_size": 4}
    job |= {"grpo.reward": "my_rewards:pay", "log_every": 4, "optimizer.name": "adamw"}
    calls = []

    def train(name, fails_after):
        def reward(maze, completion):
            calls.append((maze, completion))
            return progress(maze, completion) if len(calls) <= fails_after else 1 / 0

        calls.clear()
        mine.reward = reward
        return maze_jax.train("configs/alphamaze_grpo.py", tmp_path / name, job)

    whole = train("whole", math.inf)
    logged = [row["accuracy"] for row in whole.history]
    assert np.mean([maze.is_solved_by(text) for maze, text in calls]) == pytest.approx(np.mean(logged))
    assert np.mean([progress(*call) for call in calls[:64]]) == pytest.approx(whole.history[0]["reward"])
    for steps, saved in ((0, 0), (6, 6)):
        with pytest.raises(RunError, match=f"my_rewards:pay raised ZeroDivisionError.* saved at step {saved} "):
            train("broken", 16 * steps + 3)
        assert RunFolder(tmp_path / "broken").read().saved_steps[0] == saved
    chex.assert_trees_all_equal(train("broken", math.inf).weights, whole.weights)


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (math.nan, "gave nan, not a finite"),
        (1e300, "not a finite number within"),
        (np.ones(1), "an array of shape (1,)"),
        ([1.0, 2.0], "gave [1.0, 2.0], not one number"),
        ("1", "gave '1', not one number"),
        (np.str_("a"), "not one number"),
        (1j, "not one number"),
        (None, "gave None"),
    ],
)
def test_a_reward_must_be_one_finite_number(mine, value, problem):
    reward, mine.reward = OwnReward("my_rewards:pay"), lambda maze, completion: value if completion else np.True_
    assert reward(None, "") == 1 and reward.failure is None
    assert math.isnan(reward(None, "<|up|>")) and math.isnan(reward(None, ""))
    assert "my_rewards:pay" in reward.failure and problem in reward.failure


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("judg", "must be one of judge"),
        ("no_such_module:pay", "cannot load no_such_module:pay"),
        ("math:sqrt", "two arguments"),
        ("math:pi", "two arguments"),
    ],
)
def test_a_reward_that_cannot_be_called_is_refused_before_anything_is_written(name, problem, tmp_path):
    with pytest.raises(InputError, match=f"config.grpo.reward.*{problem}"):
        job = SMALL | MODEL | {"model.from_run": "", "grpo.reward": name}
        maze_jax.train("configs/alphamaze_grpo.py", tmp_path / "run", job)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("logged", "remedy"),
    [
        ((1.0, 0.0, 0.0), "Few mazes are solved"),
        ((1.0, 0.0, 0.9), "max_reply_tokens"),
        ((0.995, 0.999, 0.0), "Most mazes are solved"),
        ((0.9, 0.1, 0.0), None),
    ],
)
def test_groups_without_a_signal_get_advice(logged, remedy):
    objective = make_task(config_for("alphamaze_grpo", SMALL)).objective()
    advice = objective.advice(dict(zip(("no_signal", "accuracy", "cut_off"), logged, strict=True)))
    assert remedy in advice if remedy else advice is None


@pytest.mark.slow
def test_a_run_without_a_signal_says_so_once(mine, tmp_path, cli, caplog):
    mine.reward = lambda maze, completion: 0
    job = {"model.from_run": "", "grpo.reward": "my_rewards:pay", "steps": 4, "log_every": 1, "batch_size": 2}
    job |= {"model.layers": 1, "optimizer.name": "adamw"}
    outcome = cli(*words_for("grpo", tmp_path / "run", MODEL | job))
    assert outcome.status == 0 and caplog.text.count("hardly any group has a signal") == 1


@pytest.mark.slow
def test_skipping_the_groups_without_a_signal_changes_nothing(half_trained, tmp_path):
    job = SMALL | {"model.from_run": str(half_trained), "steps": 3, "batch_size": 16, "log_every": 1}
    job |= {"grpo.group_size": 2, "optimizer.name": "adamw"}
    whole, skipping = (  # Any KL term, however small, needs the model on every group.
        maze_jax.train("configs/alphamaze_grpo.py", tmp_path / str(beta), job | {"grpo.beta": beta})
        for beta in (1e-20, 0.0)
    )
    assert all(0.25 <= row["no_signal"] < 1 for row in whole.history)
    for name in ("grad_norm", "reward", "no_signal"):
        assert [row[name] for row in skipping.history] == pytest.approx([row[name] for row in whole.history], rel=1e-3)
    assert skipping.samples == whole.samples
