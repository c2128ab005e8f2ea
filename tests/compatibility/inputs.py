"""Writes the files that the stored runs train on into the current folder. Each function returns what it wrote."""

import json
import random
import shutil
from pathlib import Path

import jax
import numpy as np

import maze_jax

SHARDS = {"family": "2x3-keys", "count": 6, "horizon": 2, "seed": 3, "shard_size": 4, "gzip": True}


def write_shards():
    maze_jax.generate_records("shards", **SHARDS)
    return "shards"


def write_pool():
    """Drawn maps of each split, and a bundle with a budget."""
    Path("pool").mkdir()
    shutil.copy("my_bundle.json", "pool")
    for number, split in enumerate(["train"] * 3 + ["valid", "test"] * 2):
        maze = maze_jax.generate_maze(jax.random.key(number), "2x3-keys", split)
        Path(f"pool/{number}.txt").write_text(maze_jax.render_map(maze))
    return "pool"


def write_foreign_records():
    """In a corridor with ice, which our maps lack, the player slides to the far end."""
    Path("foreign").mkdir()
    chance = random.Random(0)
    for split, ice in {"train": "~", "valid": "*", "test": "="}.items():
        drawn = f"+---+---+---+\n| {ice}   S   {ice} |\n+---+---+---+"
        with Path(f"foreign/{split}.jsonl").open("w") as file:
            for _ in range(4):
                walk = chance.choices(["left", "right"], k=2)
                text = "\n".join(["<MAP>", drawn, "</MAP>", *(f"<ACT>{action}</ACT>" for action in walk)])
                column = 0 if walk[-1] == "left" else 2
                print(json.dumps({"input": text, "target": f"<POS>(0, {column})</POS>"}), file=file)
    return "foreign"


def write_language_model():
    """A random Llama of one narrow layer, whose tokens are bytes."""
    import safetensors.numpy
    import tokenizers

    folder = Path("language_model")
    folder.mkdir()
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([], vocab_size=257, special_tokens=["</s>"], show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "</s>"}))
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    settings = {"model_type": "llama", "vocab_size": 257, "tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(settings | sizes))

    shapes = {"embed_tokens": (257, 8), "norm": (8,)}
    shapes |= {f"layers.0.{name}_layernorm": (8,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (8, 8) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (8, 8) for name in ("gate", "up", "down")}
    chance = np.random.default_rng(0)
    arrays = {f"model.{name}.weight": chance.standard_normal(shape, np.float32) / 2 for name, shape in shapes.items()}
    safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    return "language_model"
