"""A user's program, written against release ea99984. It must never need a change."""

import io
import json
from pathlib import Path

import jax

import maze_jax


def main():
    pool = maze_jax.read_mazes("pool")
    maze = jax.tree.map(lambda array: array[0], maze_jax.read_mazes("pool/my_bundle.json"))
    env = maze_jax.HiddenEnv.create(pool, max_steps=9)
    state, first = env.reset(jax.random.key(3))
    _, outcome = env.step(state, maze_jax.Action.LEFT)

    stream = io.BytesIO()
    maze_jax.generate_records(stream, "files:pool", 3, horizon=2, split="valid")
    records = [json.loads(line) for line in stream.getvalue().splitlines()]
    Path("answers.jsonl").write_text("".join(json.dumps({"prediction": x["target"]}) + "\n" for x in records))

    run = maze_jax.load_run("runs/pool")
    [game] = run.play("pool/my_bundle.json").games
    record = maze_jax.make_record(maze, ["left", "up"])
    return {
        "pool": pool.tiles.tolist(),
        "bundle": maze_jax.render_map(maze),
        "told": [maze_jax.tell(first.observation), maze_jax.tell(outcome.observation)],
        "records": records,
        "mismatches": maze_jax.check(records).mismatches,
        "accuracy": maze_jax.score_predictions("answers.jsonl", records).accuracy,
        "game": [game.max_steps, game.fewest_steps],
        "cells": [list(map(int, cell)) for cell in maze_jax.show(maze, "left,up").cells],
        "frames": run.frames(record).shape,
        "history": [row["step"] for row in run.history],
        "prediction": run.predict([record]),
        "presets": list(maze_jax.presets("worlds_config.py")),
    }
