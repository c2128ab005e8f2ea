"""What `import maze_jax` offers."""

import json
import re
import subprocess
import sys

import chex
import jax
import numpy as np
import pytest

import maze_jax
from maze_jax.env import Split, generate, recipe_for, split_of
from maze_jax.models.tokens import answer_text
from tests.env.plain_rules import Game
from tests.support import RIVER_MAP, ROOT, position_record, write_lines

MAZE = maze_jax.parse_map(RIVER_MAP)
STACK = jax.tree.map(lambda array: np.stack([array] * 2), MAZE)


@pytest.mark.slow
def test_importing_starts_no_backend_and_parses_no_flags():
    program = """
import sys, maze_jax
assert "jax" not in sys.modules
assert len(maze_jax.ALL_ACTIONS) == 12
named = set(maze_jax.__all__) - {"ALL_ACTIONS"}
assert all(getattr(maze_jax, name).__module__.startswith("maze_jax.") for name in named)
import absl.flags, jax
assert not absl.flags.FLAGS.is_parsed()
jax.config.update("jax_num_cpu_devices", 3)  # It would raise if a backend had started.
print(jax.device_count())
"""
    done = subprocess.run([sys.executable, "-c", program, "--unknown"], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "3\n", done.stderr


@pytest.mark.slow
def test_a_batch_holds_the_true_answers_of_its_split():
    batch = jax.device_get(maze_jax.draw_batch(jax.random.key(0), "3x4-rivers", 16, horizon=5, split="test"))
    chex.assert_tree_shape_prefix(batch, (16,))
    np.testing.assert_array_equal(batch.replace(length=np.arange(16)).active, np.tri(16, 5, -1, bool))
    for characters, actions, answers in zip(batch.characters, batch.actions, batch.answers, strict=True):
        text = "\n".join(line.tobytes().decode() for line in characters)
        game = Game(text)
        assert len([game.play(maze_jax.Action(action).name.lower()) for action in actions]) == 5
        assert answer_text(answers[0]) == f"<POS>{game.at}</POS>"
    assert jax.jit(split_of)(maze_jax.parse_map(text)) == Split.TEST


def test_a_record_is_made_from_words_or_numbers_and_a_trace_ends_at_the_win():
    maze = maze_jax.parse_map(RIVER_MAP)
    assert maze_jax.make_record(maze, ["Right"]) == maze_jax.make_record(maze, np.array([3])) == position_record()
    trace = maze_jax.make_record(maze, "right right right up left right down right up", "text")["trace"]
    assert trace.count("<ACT>") == 8 and trace.endswith("<END>Win</END>\n")


@pytest.mark.slow
def test_a_loaded_run_predicts_as_the_verb_does(learnt, cli, tmp_path):
    maze = maze_jax.generate_maze(jax.random.key(0), "3x4-rivers")
    records = [maze_jax.make_record(maze, [first, second]) for first in range(4) for second in range(4)]
    printed = cli("predict", f"--workdir={learnt}", f"--data={write_lines(tmp_path / 'data', records)}").out
    run = maze_jax.load_run(learnt)
    answers = run.predict({"input": record["input"]} for record in records)
    assert answers == [json.loads(line)["prediction"] for line in printed.splitlines()] and len(set(answers)) > 1
    assert run.config["model"]["width"] == 32 and run.predict([]) == []
    with pytest.raises(maze_jax.InputError, match="record 2: unknown action"):
        run.predict([records[0], position_record(actions=["jump"])])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda key: maze_jax.generate_maze(key, "3x4"), "not a maze family"),
        (lambda key: maze_jax.generate_maze(key, "3x4-keys", "dev"), "train, valid or test"),
        (lambda key: maze_jax.draw_batch(key, "3x4-keys", 0), "at least 1"),
        (lambda key: maze_jax.draw_batch(key, "3x4-keys", 1, task="sq"), "seq, per_step, text"),
        (lambda key: maze_jax.make_record(maze_jax.parse_map(RIVER_MAP), [4]), "unknown action '4'"),
        (lambda key: maze_jax.make_record(maze_jax.parse_map(RIVER_MAP), [1.5]), "unknown action '1.5'"),
        (lambda key: maze_jax.MazeEnv.create(maze_jax.parse_map(RIVER_MAP), max_steps=0), "at least 1"),
        (lambda key: maze_jax.load_run("nowhere"), "not a run folder"),
        (lambda key: maze_jax.load_run(None), "must be a path"),
        (lambda key: maze_jax.generate_maze(0, "3x4-keys"), "jax.random.key"),
        (lambda key: maze_jax.generate_maze(jax.random.split(key), "3x4-keys"), "use jax.vmap"),
        (lambda key: maze_jax.generate_maze(key, (3, 4)), "not a maze family"),
        (lambda key: generate(key, "3x4-keys"), "must be a Recipe"),
        (lambda key: generate(key, recipe_for("3x4-keys"), 3), "must be a Split"),
        (lambda key: maze_jax.draw_batch(key, "3x4-keys", 2.5), "whole number"),
        (lambda key: maze_jax.draw_batch(key, "3x4-keys", 10**12), "at most"),
        (lambda key: maze_jax.draw_batch(key, "3x4-keys", 1, horizon=1.5), "the horizon is 1.5"),
        (lambda key: maze_jax.parse_map(RIVER_MAP.encode()), "not a value of type bytes"),
        (lambda key: maze_jax.render_map(RIVER_MAP), "must be a Maze"),
        (lambda key: maze_jax.render_map(STACK), "use jax.vmap"),
        (lambda key: maze_jax.initial_state(STACK), "use jax.vmap"),
        (lambda key: split_of(None), "must be a Maze"),
        (lambda key: maze_jax.make_record(MAZE, 3), "must be a sequence"),
        (lambda key: maze_jax.make_record(MAZE, [True]), "unknown action 'True'"),
        (lambda key: maze_jax.step(MAZE, (0, 0), 1), "must be a State"),
        (
            lambda key: maze_jax.step(MAZE, maze_jax.initial_state(MAZE).replace(position=np.array([3, 0])), 1),
            "off this",
        ),
        (lambda key: maze_jax.rollout(MAZE, 1), "a sequence of actions is needed"),
        (lambda key: maze_jax.rollout(MAZE, [[0], [1, 2]]), "one flat sequence"),
        (lambda key: jax.jit(maze_jax.rollout)(MAZE, np.zeros(2)), "not of type float"),
        (lambda key: maze_jax.MazeEnv.create([MAZE]), "must be a Maze"),
        (lambda key: maze_jax.MazeEnv.create(jax.tree.map(lambda x: x[:0], STACK)), "at least one"),
        (lambda key: maze_jax.MazeEnv.create(MAZE, max_steps=np.nan), "must be a number"),
        (lambda key: maze_jax.MazeEnv.create(MAZE, auto_reset="no"), "True or False"),
        (lambda key: maze_jax.MazeEnv.create(MAZE).reset(0), "jax.random.key"),
    ],
)
def test_a_wrong_argument_is_named(call, cause):
    with pytest.raises(maze_jax.InputError, match=cause):
        call(jax.random.key(0))


@pytest.mark.parametrize("action", [4, -1, 1.7, np.nan, True, "up", None, np.array([1]), np.int32(260)])
def test_a_bad_action_is_refused_wherever_it_is_known(action):
    env = maze_jax.MazeEnv.create(MAZE)
    state = env.reset(jax.random.key(0))[0]
    for call in (
        lambda: maze_jax.step(MAZE, maze_jax.initial_state(MAZE), action),
        lambda: maze_jax.rollout(MAZE, [action]),
        lambda: env.step(state, action),
    ):
        with pytest.raises(maze_jax.InputError, match="action"):
            call()


def test_under_jit_an_action_is_taken_modulo_4_and_a_list_is_a_walk():
    env, actions = maze_jax.MazeEnv.create(MAZE), np.array([5, -1, 4, 6])
    expected = maze_jax.rollout(MAZE, [maze_jax.Action.DOWN, 3, 0, 2]).states.position
    outcomes = jax.lax.scan(env.step, env.reset(jax.random.key(0))[0], actions)[1]
    chex.assert_trees_all_equal(expected, jax.jit(maze_jax.rollout)(MAZE, actions).states.position)
    chex.assert_trees_all_equal(expected, outcomes.observation.player.position)


@pytest.mark.slow
def test_64_bits_change_nothing_even_after_a_first_call(learnt):
    def play(key):
        maze = maze_jax.generate_maze(key, "2x3-rivers")
        env, actions = maze_jax.MazeEnv.create(maze, max_steps=2), jax.numpy.arange(4)
        return maze, split_of(maze), maze_jax.rollout(maze, actions), jax.lax.scan(env.step, env.reset(key)[0], actions)

    def results():
        played = jax.jit(jax.vmap(play))(jax.random.split(jax.random.key(0)))
        batch = maze_jax.draw_batch(jax.random.key(0), "3x4-rivers", 16, horizon=5, split="test")
        record = maze_jax.make_record(MAZE, [3])
        return jax.device_get((played, batch)), record, maze_jax.load_run(learnt).predict([record])

    narrow = results()
    with jax.enable_x64(True):
        wide = results()
    chex.assert_trees_all_equal(narrow[0], wide[0], strict=True)
    assert narrow[1:] == wide[1:]


@pytest.mark.slow
def test_the_manual_s_examples_run(learnt, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL)
    exec("\n".join(blocks).replace("runs/seq", str(learnt)), {})
    printed = capsys.readouterr().out
    assert "(1024, 64, 2)" in printed and printed.count("<POS>") == 2
