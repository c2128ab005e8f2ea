"""The game with the map hidden, and the families that can always be won."""

import re
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import maze_jax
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
    assert HiddenEnv.create(pool).budgets_N.tolist() == [100, 70]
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
@pytest.mark.usefixtures("optimised")
def test_the_ppo_example_beats_a_random_player():
    words = ["examples/recurrent_ppo.py", "--family=2x3-keys", "--updates=60", "--width=16", "--games=500"]
    done = subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    random, agent = (float(line.split(": ")[1].split("%")[0]) for line in done.stdout.splitlines() if "success" in line)
    assert agent > random + 15


@pytest.mark.slow
def test_the_manual_s_examples_run(capsys):
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/playing.md").read_text(), re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert "max_steps: 70\nYou " in printed and "(31,)" in printed
