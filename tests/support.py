"""Small things that many tests use."""

import collections
import contextlib
import json
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pytest

from maze_jax.config.loading import freeze, new_config
from maze_jax.runs.checkpoints import Checkpoint, Checkpoints
from maze_jax.runs.folder import RunFolder
from maze_jax.training.task import make_task
from maze_jax.training.weights import first_weights

ROOT = Path(__file__).parents[1]

RIVER_MAP = """\
+---+---+---+---+
| S   v   K     |
+   +   +---+   +
|     >   v   T  \n\
+---+   +   +   +
|       | m     |
+---+---+---+---+"""

SNAKE = """\
<|0-0|><|up_down_left_wall|><|origin|><|0-1|><|up_down_wall|><|blank|><|0-2|><|up_right_wall|><|blank|>
<|1-0|><|up_left_wall|><|blank|><|1-1|><|up_down_wall|><|blank|><|1-2|><|down_right_wall|><|target|>
<|2-0|><|down_left_wall|><|blank|><|2-1|><|up_down_wall|><|blank|><|2-2|><|up_down_right_wall|><|blank|>"""

TINY = {"model.width": 8, "model.layers": 2, "model.heads": 2, "model.mlp_factor": 2, "model.canvas": (7, 17)}

# The changes to the main job that make the `learnt` fixture's run.
LEARNT = {
    "steps": 1200,
    "model.width": 32,
    "data.families": "3x4-rivers",
    "data.horizons": "1,2",
    "data.eval_size": 300,
}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


@contextlib.contextmanager
def compilations():
    """Counts the programs that JAX asks for, and those of them that come from the cache on disk."""
    counts = collections.Counter()
    names = {"compile_requests_use_cache": "requests", "cache_hits": "cached"}

    def count(event, **_):
        counts[names.get(event.rpartition("/")[2])] += 1

    jax.monitoring.register_event_listener(count)
    try:
        yield counts
    finally:
        jax.monitoring.unregister_event_listener(count)


@contextlib.contextmanager
def optimised():
    """Lets XLA optimise what is compiled in the block, here and in the processes that it starts."""
    was_disabled = jax.config.read("jax_disable_most_optimizations")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "0")
        jax.config.update("jax_disable_most_optimizations", False)
        try:
            yield
        finally:
            jax.config.update("jax_disable_most_optimizations", was_disabled)


def config_for(task, *changes):
    return freeze(new_config(task, *changes).to_dict())


def untrained_run(path, config, **facts):
    """A run folder with first weights for a checkpoint, which takes no compiling of a training step."""
    folder = RunFolder(path)
    folder.begin(config, facts)
    Checkpoints(folder.path).save(Checkpoint(1, {"last": first_weights(make_task(config)).trainable}, {}))
    return path


def as_flags(changes):
    return [f"--config.{key}={value}" for key, value in changes.items()]


def position_record(map_text=RIVER_MAP, actions=("right",), target="<POS>(1, 2)</POS>"):
    lines = ["<MAP>", map_text, "</MAP>", *(f"<ACT>{action}</ACT>" for action in actions)]
    return {"input": "\n".join(lines), "target": target}


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def logged(workdir):
    """A run's `metrics.jsonl`, without the timings."""
    rows = read_lines(Path(workdir, "metrics.jsonl"))
    return [{key: value for key, value in row.items() if key != "examples_per_second"} for row in rows]


def our_logits(policy, weights, tokens, last=16):
    """Of the last tokens, with those before them read as the prompt."""

    def logits(weights, tokens):
        model = policy.bind(weights)
        return model.logits(
            model.extend(model.prefill(tokens[None, : len(tokens) - last + 1]), tokens[None, None, -last:])[0]
        )

    return np.asarray(jax.jit(logits)(weights, np.array(tokens)))[0, 0]


def their_logits(folder, tokens):
    import torch
    import transformers

    with torch.no_grad():
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        return model(torch.tensor([tokens])).logits[0].numpy()
