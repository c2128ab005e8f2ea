"""A user's program, written against release 2b5b189. It may change only by a step in CHANGELOG.md."""

import jax
import numpy as np

import maze_jax
from maze_jax.config import load_config
from maze_jax.env import Split, split_of


def main():
    key = jax.random.key(7)
    maze = maze_jax.generate_maze(key, "4x5-varied", split="valid")
    text = maze_jax.render_map(maze)
    maze = maze_jax.parse_map(text)
    state, event = jax.jit(maze_jax.step)(maze, maze_jax.initial_state(maze), maze_jax.Action.LEFT)
    actions = np.array([0, 3, 3, 1, 2, 1, 1, 3])
    env = maze_jax.MazeEnv.create(maze, max_steps=5, auto_reset=True)
    outcomes = jax.lax.scan(env.step, env.reset(key)[0], actions)[1]
    batch = maze_jax.draw_batch(key, "3x4-rivers", 2, task="seq", horizon=3, split="test")
    run = maze_jax.load_run("runs/own", checkpoint="last", trust_code=True)
    return {
        "map": text,
        "split": Split(int(jax.jit(split_of)(maze))).name,
        "step": [state.position.tolist(), maze_jax.EventKind(int(event.kind)).name],
        "rollout": maze_jax.rollout(maze, actions).states.position.tolist(),
        "episode": [outcomes.observation.player.position.tolist(), outcomes.done.tolist()],
        "batch": [batch.characters.tolist(), batch.actions.tolist(), batch.position.tolist()],
        "trace": maze_jax.make_record(maze, ["up", "left"], task="text"),
        "run": [run.step, run.config["model"]["width"], run.predict([maze_jax.make_record(maze, [0, 1])])],
        "width": load_config("my_config.py:seq", {"model.width": 16}).model.width,
    }
