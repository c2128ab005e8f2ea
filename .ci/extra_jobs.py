"""A short job for each extra, which `extras` runs outside the checkout. Its argument is the extra's name."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

import maze_jax

MAP = "+---+---+---+\n| S   K   T  \n+   +---+---+\n|           |\n+---+---+---+"


def gcs() -> None:
    importlib.import_module("gcsfs")


def gymnasium() -> None:
    import gymnasium

    importlib.import_module("maze_jax.gym")
    env = gymnasium.make("MazeJax-v0", family=maze_jax.read_mazes(_map_file()))
    env.reset(seed=0)
    rewards = [env.step(3)[1] for _ in range(3)]
    assert rewards == [0, 0, 1]


def gymnax() -> None:
    from gymnax.wrappers import LogWrapper

    from maze_jax.gymnax import MazeGymnax

    env = LogWrapper(MazeGymnax(maze_jax.read_mazes(_map_file())))
    key = jax.random.key(0)
    _, state = env.reset(key, env.default_params)
    for _ in range(3):
        _, state, reward, *_ = env.step(key, state, 3, env.default_params)
    assert reward == 1


def parquet() -> None:
    maze_jax.generate_records("mazes.parquet", "3x3-dfs", 4, task="alphamaze", reply="direct", overwrite=True)
    report = maze_jax.check("mazes.parquet")
    assert (report.records, report.mismatches) == (4, 0)


def pretrained() -> None:
    """Adds tokens to a tiny model with a chat template, trains it for a step and exports it."""
    from etils import epath

    from maze_jax.lm import hub, weights
    from maze_jax.lm.architecture import Architecture
    from maze_jax.lm.decoder import Options

    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)} | {"</s>": 256}
    model = {"type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": True}
    shape = Architecture(len(vocabulary), width=4, mlp_width=4, layers=1, heads=1, kv_heads=1, head_width=4)
    settings = {
        hub.CONFIG: shape.to_json(),
        hub.TOKENIZER: {"version": "1.0", "added_tokens": [], "model": model},
        hub.TOKENIZER_CONFIG: {"eos_token": "</s>", "chat_template": "Q: {{ messages[0].content }} A:"},
    }
    files = {name: json.dumps(values).encode() for name, values in settings.items()}
    shapes = weights.decoder_spec(shape, Options()).shapes
    arrays = {name: np.full(like.shape, 0.1, np.float32) for name, like in shapes.items()}
    hub.write_folder(epath.Path("tiny"), files, weights.to_transformers(arrays), overwrite=True)

    keys = {"model.pretrained": "tiny", "model.added_tokens": True, "optimizer.name": "adamw"}
    keys |= {"steps": 1, "batch_size": 1, "microbatches": 1, "data.max_reply_tokens": 16}
    keys |= {"data.family": "3x3-dfs", "data.eval_size": 1}
    run = maze_jax.train("configs/alphamaze_sft.py", "runs/pretrained", keys)
    run.export("exported", overwrite=True)
    assert np.isfinite(run.history[-1]["loss"]) and "<|origin|>" in Path("exported/tokenizer.json").read_text()


def inspect() -> None:
    """Finds a task by its name, as `inspect eval` does."""
    import inspect_ai
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    output = ModelOutput.from_content("mockllm", "<action>right</action>")
    output.usage = ModelUsage()  # Else the mock would download a tokenizer to count with.
    model = get_model("mockllm/model", custom_outputs=lambda *_: output)
    [log] = inspect_ai.eval("maze_jax/hidden_game", model, task_args={"data": _map_file()}, display="none")
    assert log.results.scores[0].metrics["rhae70"].value == 100


def dev() -> None:
    for tool in ("pytest", "ruff", "mypy"):
        subprocess.run([sys.executable, "-m", tool, "--version"], check=True)


def torch() -> None:
    import torch

    from maze_jax.models.paper.reference import read_reference

    state = {"norm.weight": torch.ones(2)}
    torch.save({"format": "agimaze_predict.byte_transformer.v1", "model_config": {}, "model_state_dict": state}, "a.pt")
    assert read_reference("a.pt").arrays["norm.weight"].tolist() == [1, 1]


def bench() -> None:
    """Makes a maze or a world with each peer. The benchmarks themselves take minutes."""
    import jumanji
    import xminigrid

    from benchmarks.peers.maze_dataset import LatticeMazeGenerators, MazeDataset, MazeDatasetConfig

    importlib.import_module("benchmarks.peers.transformers")
    jumanji.make("Maze-v0")
    xminigrid.make("MiniGrid-Empty-8x8")
    config = MazeDatasetConfig(name="5x5", grid_n=5, n_mazes=3, maze_ctor=LatticeMazeGenerators.gen_dfs)
    assert len(MazeDataset.generate(config)) == 3


def _map_file() -> str:
    Path("map.txt").write_text(MAP)
    return "map.txt"


if __name__ == "__main__":
    globals()[sys.argv[1]]()
