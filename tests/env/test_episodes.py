import runpy

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import maze_jax
from maze_jax.config.families import Family
from maze_jax.env import Split
from maze_jax.env.cells import Action
from maze_jax.env.episodes import MazeEnv
from maze_jax.env.rules import CLASSIC_KINDS, EventKind
from maze_jax.world.data.stream import Stream
from tests.support import RIVER_MAP, ROOT

UP, DOWN, LEFT, RIGHT = Action
WINNING = [RIGHT, RIGHT, RIGHT, UP, LEFT, RIGHT, DOWN, RIGHT]


def play(env, key, actions):
    return jax.lax.scan(env.step, env.reset(key)[0], jnp.asarray(actions))[1]


class EpisodeTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_a_win_pays_once_and_the_reset_keeps_the_final_observation(self):
        env = MazeEnv.create(maze_jax.parse_map(RIVER_MAP), max_steps=len(WINNING))
        steps = self.variant(play)(env, jax.random.key(0), WINNING * 2)
        assert np.flatnonzero(steps.reward).tolist() == np.flatnonzero(steps.terminated).tolist() == [7, 15]
        assert not steps.truncated.any()
        final, first = jax.tree.map(lambda x: x[7], (steps.final_observation, steps.observation))
        assert (final.player.position.tolist(), final.event.kind, final.player.won) == ([1, 3], EventKind.WIN, True)
        chex.assert_trees_all_equal(first, env.reset(jax.random.key(0))[1].observation)


def test_without_a_reset_a_game_that_is_won_stands_still():
    env = MazeEnv.create(maze_jax.parse_map(RIVER_MAP), max_steps=9, auto_reset=False)
    steps = jax.jit(play)(env, jax.random.key(0), [*WINNING, RIGHT, LEFT])
    assert steps.reward.sum() == 1 and steps.terminated[7:].all() and not steps.truncated.any()
    assert steps.observation.player.position[-1].tolist() == [1, 3]


@pytest.fixture(scope="module")
def walks():
    names = ("4x5-keys", "6x7-rivers", "5x5-pits", "5x5-varied")
    return Stream(tuple(Family.parse(f"{name}-80step") for name in names), "text", "goal").first(1024, 7, Split.TRAIN)


@pytest.mark.slow
def test_the_folded_rules_give_the_steps_of_the_plain_ones(walks):
    def both(maze, actions):
        seen = play(MazeEnv.create(maze, auto_reset=False), jax.random.key(0), actions).observation
        plain = maze_jax.rollout(maze, actions)
        return (seen.player, seen.event), (plain.states, plain.events)

    folded, plain = jax.jit(jax.vmap(both))(walks.maze, walks.actions)
    chex.assert_trees_all_equal(folded, plain)
    assert set(np.unique(plain[1].kind)) == set(range(CLASSIC_KINDS))


@pytest.mark.slow
def test_under_vmap_each_player_is_truncated_and_moves_on_to_other_mazes(walks):
    env, keys = MazeEnv.create(walks.maze, max_steps=3), jax.random.split(jax.random.key(1), 64)
    steps = jax.jit(jax.vmap(lambda key: play(env, key, [DOWN] * 90)))(keys)
    np.testing.assert_array_equal(steps.truncated, np.broadcast_to(np.arange(90) % 3 == 2, (64, 90)))
    opening, closing = jax.tree.map(lambda x: np.asarray(x[:, 2::3]), (steps.observation, steps.final_observation))
    np.testing.assert_array_equal(opening.player.position, opening.maze.start)
    np.testing.assert_array_equal(closing.maze.sides[:, 1:], opening.maze.sides[:, :-1])
    assert len(np.unique(opening.maze.sides.reshape(64 * 30, -1), axis=0)) > 800
    assert min(len(np.unique(own.reshape(30, -1), axis=0)) for own in opening.maze.sides) > 20


@pytest.mark.slow
def test_the_example_learns_to_win():
    learn = runpy.run_path(str(ROOT / "examples/q_learning.py"))["learn"]
    won, lost = learn(MazeEnv.create(maze_jax.parse_map(RIVER_MAP), max_steps=30), jax.random.key(0))
    assert won[:15].sum() < 10 and won[-100:].sum() > 2000 and lost[-100:].sum() < 20


def test_a_maze_whose_arrays_do_not_fit_each_other_is_refused():
    maze = maze_jax.parse_map(RIVER_MAP)
    for wrong in (maze.replace(sides=maze.sides[:-1]), maze.replace(pits=maze.pits[:2])):
        for enter in (maze_jax.initial_state, MazeEnv.create):
            with pytest.raises(maze_jax.InputError, match="the maze's sides have shape"):
                enter(wrong)
