"""A researcher's program, which `install` runs outside the checkout. Its argument is the number of steps."""

import sys

import jax
import numpy as np

import maze_jax

own = {"model.name": "conv_gru:ConvGru", "model.options.kernel": 3, "model.options.dropout": 0.1}
run = maze_jax.train("configs/seq.py", "runs/mine", overrides={"steps": int(sys.argv[1]), "model.width": 32, **own})
maze_jax.generate_records("valid.jsonl", "3x4-rivers-2step", 100, split="valid")
report = run.evaluate(data="valid.jsonl")
record = maze_jax.make_record(maze_jax.generate_maze(jax.random.key(0), "3x4-rivers"), ["up", "left"])
print(report)

assert report.records == 100 and report.to_dict()["accuracy"] == report.accuracy
assert run.history[-1]["step"] == run.step and run.config["model"]["options"] == {"kernel": 3, "dropout": 0.1}
assert run.weights["mix.kernel"].shape == (3, 3, 32, 64) and type(run.model).__name__ == "ConvGru"
assert run.frames(record).shape == (3, 3, 4, 32) and np.isclose(run.belief(record).sum(), 1)
