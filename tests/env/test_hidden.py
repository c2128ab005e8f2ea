"""The game with the map hidden, its adapters, and the families that can always be won."""

import re
import runpy
import subprocess
import sys
import warnings

import chex
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnax import wrappers

import maze_jax
import maze_jax.gym
from maze_jax import HiddenEnv, InputError, parse_map, tell
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.winning import has_no_trap
from maze_jax.gymnax import MazeGymnax
from maze_jax.trees import stack, take
from tests.env.plain_rules import Game, has_trap
from tests.support import RIVER_MAP, ROOT

MAZE = parse_map(RIVER_MAP)
WINNING = [ACTION_WORDS.index(word) for word in ["right", "right", "right", "up", "left", "right", "down", "right"]]


@jax.jit
def play(env, actions):
    state, first = env.reset(jax.random.key(0))
    return first, jax.lax.scan(env.step, state, jnp.asarray(actions))[1]


def draw(family, count, split="train"):
    keys = jax.random.split(jax.random.key(0), count)
    return jax.device_get(jax.jit(jax.vmap(lambda key: maze_jax.generate_maze(key, family, split)))(keys))


def test_mazes_that_differ_where_the_player_has_not_been_look_the_same():
    other = """\
+---+---+---+---+
| S   v   T | 1 |
+   +   +   +   +
      >   v | E |
+   +---+   +   +
| K   2   m     |
+---+---+---+---+"""
    walk = [0, 2, 3, 1]  # The monolith twice, down the river, and to its mouth.
    ours, theirs = (play(HiddenEnv.create(maze), [*walk, 3, 0]) for maze in (MAZE, parse_map(other)))
    chex.assert_trees_all_equal(ours[0], theirs[0])
    chex.assert_trees_all_equal(*(take(each[1], slice(5)) for each in (ours, theirs)))
    assert tell(take(ours[1].observation, 5)) != tell(take(theirs[1].observation, 5))


def test_the_observation_is_the_game_s_words_and_no_more():
    actions, meanings = np.random.default_rng(0).integers(0, 4, 60), {}
    first, steps = jax.device_get(play(HiddenEnv.create(MAZE, max_steps=99, auto_reset=False), actions))
    assert tell(first.observation) == "board: 3x4\nstart: (0, 0)\nmax_steps: 99"
    game, features = Game(RIVER_MAP), np.asarray(steps.observation.features())
    for step, action in enumerate(actions[: np.argmax(np.append(steps.terminated, True)) + 1]):
        told = take(steps.observation, step)
        assert tell(told) == game.play(ACTION_WORDS[action])
        assert (told.has_key, told.has_treasure, told.has_exit_key) == ("K" in game.has, "T" in game.has, False)
        assert meanings.setdefault(tell(told), features[step, :23].tolist()) == features[step, :23].tolist()
    assert len(set(map(tuple, meanings.values()))) == len(meanings) > 8
    np.testing.assert_allclose(features[0, 26:], [98 / 99, 0, 0, 1 / 3, 1 / 4], rtol=1e-6)


@pytest.mark.parametrize(
    ("budget", "success", "good"), [(7, False, False), (8, True, False), (15, True, False), (16, True, True)]
)
def test_a_win_counts_within_the_budget_and_is_good_within_half(budget, success, good):
    first, steps = play(HiddenEnv.create(MAZE, max_steps=budget), WINNING)
    assert (steps.success.any(), steps.good.any(), steps.truncated.any()) == (success, good, not success)
    end = int(steps.done.argmax())
    assert steps.final_observation.steps[end] == min(budget, 8)
    chex.assert_trees_all_equal(take(steps.observation, end), first.observation)


def test_each_maze_may_have_its_own_budget():
    pool = stack([MAZE, MAZE.replace(size=np.int32([3, 3]))])
    assert HiddenEnv.create(pool).budgets_N.tolist() == [120, 70]
    assert HiddenEnv.create(pool, max_steps=[5, 6]).budgets_N.tolist() == [5, 6]
    assert jax.jit(lambda steps: HiddenEnv.create(pool, max_steps=steps))(np.int32([5, 6])).budgets_N.tolist() == [5, 6]
    env = MazeGymnax(pool, max_steps=[5, 1])
    keys = jax.random.split(jax.random.key(0), 16)
    states = jax.vmap(env.reset)(keys)[1]
    truncated = jax.vmap(env.step, (0, 0, None))(keys, states, 0)[4]
    assert truncated.tolist() == (states.game.level == 1).tolist() and 0 < truncated.sum() < 16
    for wrong in ([5], [5, 0], 2.5):
        with pytest.raises(InputError, match="max_steps"):
            HiddenEnv.create(pool, max_steps=wrong)


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_a_winnable_family_has_no_trap_and_its_plain_twin_has():
    plain, winnable = draw("4x5-mixed", 60, "valid"), draw("4x5-mixed-winnable", 60, "valid")
    trapped = [has_trap(maze_jax.render_map(take(plain, row))) for row in range(60)]
    assert (~jax.jit(jax.vmap(has_no_trap))(plain)).tolist() == trapped and 5 < sum(trapped) < 55
    texts = [maze_jax.render_map(take(winnable, row)) for row in range(60)]
    assert len(set(texts)) == 60 and not any(map(has_trap, texts))
    assert all(symbol in text for text in texts for symbol in "SKTEm12")
    assert np.all(jax.jit(jax.vmap(maze_jax.env.split_of))(winnable) == maze_jax.env.Split.VALID)


@pytest.mark.parametrize(("family", "cause"), [("3x3-mixed", "too small"), ("40x40-rivers-winnable", "has a trap")])
def test_a_family_that_cannot_be_drawn_is_refused(family, cause):
    with pytest.raises(InputError, match=cause):
        maze_jax.generate_maze(jax.random.key(0), family)


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_gymnasium_s_checker_passes():
    env = gymnasium.make("MazeJax-v0", family="3x3-rivers", pool_size=8, render_mode="rgb_array")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        check_env(env.unwrapped)
    assert len({env.reset(seed=seed)[0].tobytes() for seed in range(8)}) > 1


def test_gymnasium_plays_the_game():
    env = gymnasium.make("MazeJax-v0", family=MAZE, max_steps=10, render_mode="ansi")
    assert env.reset(seed=0)[1]["text"].startswith("board: 3x4") and env.render() == RIVER_MAP + "\n"
    outcomes = [env.step(action) for action in WINNING]
    assert [each[1:4] for each in outcomes] == [(0, False, False)] * 7 + [(1, True, False)]
    assert outcomes[-1][4] == {"text": "You leave the labyrinth with the treasure.", "success": True, "good": False}
    assert ">   v   S" in env.render() and "K" not in env.render()
    env.reset()
    assert [env.step(0)[3] for _ in range(10)] == [False] * 9 + [True]
    with pytest.raises(InputError, match="unknown action 4"):
        env.step(4)


def test_gymnax_s_wrappers_run():
    env = wrappers.LogWrapper(wrappers.FlattenObservationWrapper(MazeGymnax(MAZE)))
    params, key = env.default_params.replace(max_steps_in_episode=9), jax.random.key(0)

    def advance(state, action):
        observation, state, *rest = env.step(key, state, action, params)
        return state, (observation, *rest)

    first, state = env.reset(key, params)
    observations, rewards, terminated, truncated, info = jax.lax.scan(advance, state, jnp.array(WINNING + [0] * 9))[1]
    assert [np.flatnonzero(x).tolist() for x in (rewards, terminated, info["success"], truncated)] == [[7]] * 3 + [[16]]
    assert info["returned_episode_returns"][7] == 1 and info["returned_episode_lengths"][-1] == 9
    assert np.array_equal(observations[7], first) and all(map(env.observation_space(params).contains, observations))
    assert env.action_space(params).n == 4 and env.default_params.max_steps_in_episode == 120
    as_gymnasium = wrappers.GymnaxToGymWrapper(MazeGymnax(MAZE))
    as_gymnasium.reset()
    assert [float(as_gymnasium.step(action)[1]) for action in WINNING] == [0] * 7 + [1]


@pytest.mark.parametrize(("module", "extra"), [("gym", "gymnasium"), ("gymnax", "gymnax")])
def test_a_missing_extra_is_named(module, extra, monkeypatch):
    for name in [name for name in sys.modules if name.partition(".")[0] == extra]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=rf"pip install .*\[{extra}\]"):
        runpy.run_path(str(ROOT / "maze_jax" / f"{module}.py"))


@pytest.mark.slow
def test_the_ppo_example_beats_a_random_player():
    words = ["examples/recurrent_ppo.py", "--family=2x3-keys", "--updates=60", "--width=16", "--games=500"]
    done = subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    random, agent = (float(line.split(": ")[1].split("%")[0]) for line in done.stdout.splitlines() if "success" in line)
    assert agent > random + 15


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_the_manual_s_examples_run(capsys):
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/playing.md").read_text(), re.DOTALL)), {})
    assert "max_steps: 70\nYou " in (printed := capsys.readouterr().out) and "(31,)" in printed
