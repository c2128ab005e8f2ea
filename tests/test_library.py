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
from maze_jax.env import Split, split_of
from maze_jax.formats.tokens import answer_text
from tests.env.plain_rules import Game
from tests.support import RIVER_MAP, ROOT, position_record, write_lines


def test_importing_starts_no_backend_and_parses_no_flags():
    program = """
import sys, maze_jax
assert "jax" not in sys.modules
assert all(getattr(maze_jax, name).__module__.startswith("maze_jax.") for name in maze_jax.__all__)
import absl.flags, jax
assert not absl.flags.FLAGS.is_parsed()
jax.config.update("jax_num_cpu_devices", 3)  # It would raise if a backend had started.
print(jax.device_count())
"""
    done = subprocess.run([sys.executable, "-c", program, "--unknown"], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "3\n", done.stderr


def test_a_batch_holds_the_true_answers_of_its_split():
    batch = jax.device_get(maze_jax.draw_batch(jax.random.key(0), "3x4-rivers", 16, horizon=5, split="test"))
    chex.assert_tree_shape_prefix(batch, (16,))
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
    ],
)
def test_a_wrong_argument_is_named(call, cause):
    with pytest.raises(maze_jax.InputError, match=cause):
        call(jax.random.key(0))


def test_the_manual_s_examples_run(learnt, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL)
    exec("\n".join(blocks).replace("runs/seq", str(learnt)), {})
    printed = capsys.readouterr().out
    assert "(1024, 64, 2)" in printed and printed.count("<POS>") == 2
