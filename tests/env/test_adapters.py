"""The hidden game under Gymnasium and gymnax, and under what their users put around them."""

import re
import runpy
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

import maze_jax.gym  # noqa: F401 (registers MazeJax-v0)
from maze_jax import InputError, parse_map
from maze_jax.env import Gear, HiddenEnv, Split, split_of
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.env.maze import pad_maze, with_fields
from maze_jax.gymnax import MazeGymnax
from maze_jax.text.telling import tell
from maze_jax.trees import stack, take
from tests.support import RIVER_MAP, ROOT

MAZE = parse_map(RIVER_MAP)
WINNING = [ACTION_WORDS.index(word) for word in ["right", "right", "right", "up", "left", "right", "down", "right"]]
SMALL_MAP = "+---+---+---+\n| S   K   T |\n+   +---+---+\n|           \n+---+---+---+"
TWO_SIZES = stack([MAZE, pad_maze(parse_map(SMALL_MAP), MAZE.canvas)])
WITH_GRENADES = MAZE.replace(grenades=Gear.of((1, 0), count=2), budget=np.int32(33))


def episode_length(env):
    env.reset(seed=0)
    return next(length for length in range(1, 1000) if env.step(0)[3])


@pytest.mark.slow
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
    info = outcomes[-1][4]
    assert (info["text"], info["success"], info["good"]) == ("You leave the labyrinth with the treasure.", True, False)
    assert [each[4]["is_success"] for each in outcomes] == [False] * 7 + [True]
    assert ">   v   S" in env.render() and "K" not in env.render()
    env.reset()
    assert [env.step(0)[3] for _ in range(10)] == [False] * 9 + [True]
    with pytest.raises(InputError, match="unknown action 4"):
        env.step(4)


def test_an_episode_can_begin_on_a_chosen_maze_which_info_names_with_its_split():
    env = gymnasium.make("MazeJax-v0", family=TWO_SIZES)
    for index, text in enumerate([RIVER_MAP, SMALL_MAP]):
        maze = parse_map(text)
        info = env.reset(seed=0, options={"maze": np.int64(index)})[1]
        assert info["text"].startswith("board: {}x{}".format(*maze.size))
        for told in (info, env.step(0)[4]):
            assert (told["maze"], told["split"]) == (index, Split(int(split_of(maze))).name.lower())
    assert "a key" in env.step(3)[4]["text"]
    for options, cause in (({"maze": 2}, "from 0 to 1"), ({"maze": "1"}, "from 0 to 1"), ({"level": 1}, "level")):
        with pytest.raises(InputError, match=cause):
            env.reset(options=options)


@pytest.mark.parametrize(
    ("settings", "length"),
    [
        ({}, 100),
        ({"max_episode_steps": 130}, 130),
        ({"max_episode_steps": 20}, 20),
        ({"max_episode_steps": 130, "max_steps": 9}, 9),
    ],
)
def test_max_episode_steps_is_the_budget(settings, length):
    env = gymnasium.make("MazeJax-v0", family=MAZE, **settings)
    assert env.reset()[1]["text"].endswith(f"max_steps: {length}")
    assert episode_length(env) == episode_length(gymnasium.make(env.spec)) == length


def test_a_win_on_the_last_step_is_not_truncated():
    env = gymnasium.make("MazeJax-v0", family=MAZE, max_episode_steps=len(WINNING))
    env.reset()
    assert [env.step(action) for action in WINNING][-1][2:4] == (True, False)

    env = MazeGymnax(MAZE, max_steps=len(WINNING))
    key = jax.random.key(0)
    state = env.reset(key)[1]
    for action in WINNING:
        _, state, _, terminated, truncated, info = env.step(key, state, action)
    assert (terminated, truncated, info["maze"], info["split"]) == (True, False, 0, split_of(MAZE))


def test_the_adapters_offer_the_maze_s_own_actions_and_budget():
    pool = stack([WITH_GRENADES, with_fields(MAZE, ["grenades", "budget"])])
    env = gymnasium.make("MazeJax-v0", family=pool, render_mode="ansi")
    assert env.action_space.n == 8 and env.unwrapped.actions[5] == "bomb_down"
    assert env.reset(options={"maze": 1})[1]["action_mask"].tolist() == [1] * 4 + [0] * 4
    features, info = env.reset(options={"maze": 0})
    assert info["action_mask"].all() and info["text"].endswith("max_steps: 33") and features in env.observation_space
    assert [env.step(action)[4]["text"] for action in (1, 5)][-1] == "You blasted the wall."
    assert env.render().startswith("(bomb_down)") and env.render().splitlines()[5] == "+   +   +   +   +"

    env = MazeGymnax(pool)
    assert (env.action_space().n, env.observation_space().shape) == (8, features.shape)


def played_on_device(pool, level, actions):
    """Returns what HiddenEnv itself tells of these actions, in the form of Gymnasium's steps."""
    game = take(HiddenEnv.create(pool, max_steps=60, auto_reset=False), np.array([level]))

    def advance(state, action):
        state, outcome = game.step(state, action)
        return state, (outcome, outcome.observation.features())

    outcomes, features = jax.device_get(jax.lax.scan(advance, game.reset(jax.random.key(0))[0], np.array(actions))[1])
    told = [take(outcomes, step) for step in range(len(actions))]
    flags = [(x.reward, x.terminated, x.truncated, tell(x.observation), x.success, x.good) for x in told]
    return features, flags


@pytest.mark.parametrize("pool", [TWO_SIZES, stack([WITH_GRENADES, with_fields(MAZE, ["grenades", "budget"])])])
def test_one_game_and_many_tell_what_the_game_on_the_device_tells(pool):
    env = gymnasium.make("MazeJax-v0", family=pool, max_steps=60)
    envs = gymnasium.make_vec("MazeJaxVec-v0", 6, family=pool, max_episode_steps=60)
    random = np.random.default_rng(0)
    actions_BT = random.integers(env.action_space.n, size=(6, 62))
    actions_BT[::2, : len(WINNING)] = WINNING
    first, opening = envs.reset(seed=1)
    many = [envs.step(actions) for actions in actions_BT.T]
    assert set(opening["maze"]) == {0, 1} and sum(step[1].sum() for step in many) > 0

    for game, (level, actions) in enumerate(zip(opening["maze"], actions_BT, strict=True)):
        features, flags = played_on_device(pool, level, actions)
        observation, info = env.reset(options={"maze": level})
        chex.assert_trees_all_equal(first[game], observation)
        assert all(np.all(opening[key][game] == value) for key, value in info.items())
        steps = [env.step(action) for action in actions]
        chex.assert_trees_all_equal(np.stack([step[0] for step in steps]), features)
        assert [(*step[1:4], step[4]["text"], step[4]["success"], step[4]["good"]) for step in steps] == flags

        end = 1 + next(index for index, step in enumerate(steps) if step[2] or step[3])
        chex.assert_trees_all_equal(np.stack([step[0][game] for step in many[:end]]), features[:end])
        columns = [(*step[1:4], step[4]["text"], step[4]["success"], step[4]["good"]) for step in many]
        assert [tuple(column[game] for column in step) for step in columns[:end]] == flags[:end]
        reward, terminated, truncated, text, *_ = (column[game] for column in columns[end])
        assert (reward, terminated, truncated) == (0, False, False) and text.startswith("board: ")


def test_the_vector_environment_names_a_bad_action():
    envs = gymnasium.make_vec("MazeJaxVec-v0", 6, family=TWO_SIZES)
    envs.reset(seed=0)
    for actions, cause in (([0] * 5, "there are 6 games"), ([0] * 5 + [4], "unknown action 4")):
        with pytest.raises(InputError, match=cause):
            envs.step(actions)


def test_the_frames_of_a_pool_have_one_shape():
    env = gymnasium.make("MazeJax-v0", family=TWO_SIZES, render_mode="rgb_array_list")
    frames = []
    for maze in (0, 1):
        env.reset(options={"maze": maze})
        env.step(3)
        frames += env.render()
    assert len({frame.shape for frame in frames}) == 1 and len({frame.tobytes() for frame in frames}) == 4


def test_a_pool_of_files_has_each_maze_of_the_split_once(tmp_path):
    maps = [RIVER_MAP.replace("| S   v", "|     v").replace("|     >", "| S   >"), RIVER_MAP]
    for number, text in enumerate(maps):
        (tmp_path / f"{number}.txt").write_text(text)
    split = Split(int(split_of(MAZE))).name.lower()
    env = gymnasium.make("MazeJax-v0", family=f"files:{tmp_path}", split=split, render_mode="ansi")
    for number, text in enumerate(maps):
        assert env.reset(options={"maze": number})[1]["split"] == split and env.render() == text + "\n"
    with pytest.raises(InputError, match="from 0 to 1"):
        env.reset(options={"maze": 2})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_plays_as_this_process_does():
    pool = jax.device_put(TWO_SIZES)  # JAX has started, and a forked copy of it would hang.
    played = []
    for mode, settings in (("sync", {}), ("async", {"context": "fork"})):
        envs = gymnasium.make_vec("MazeJax-v0", 1, mode, settings, family=pool, max_episode_steps=2)
        try:
            envs.reset(seed=0, options={"maze": 1})
            steps = [envs.step(np.array([3])) for _ in range(3)]
        finally:
            envs.close()
        played.append([(step[0].tolist(), step[3].item(), step[4]["text"].item()) for step in steps])
    assert played[0] == played[1] and [truncated for _, truncated, _ in played[1]] == [False, True, False]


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
    assert env.action_space(params).n == 4 and env.default_params.max_steps_in_episode == 100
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
def test_the_manual_s_examples_run(capsys):
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/adapters.md").read_text(), re.DOTALL)), {})
    assert re.match(r"3 train You .*\n\(\w+\)\n\+", capsys.readouterr().out)
