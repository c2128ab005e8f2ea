"""A language model learns to solve mazes from model replies. The default starts from scratch."""

from typing import Any

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import R1_DISTILL, SMOLLM2, SMOLLM2_ON_A_CPU

_SMALL: dict[str, Any] = {
    "steps": 14_000,
    "microbatches": 4,  # What fits the cache of a CPU.
    "optimizer.name": "muon",
    "optimizer.learning_rate": 7e-3,
    "optimizer.schedule": "linear",
    "optimizer.warmup_steps": 100,
    "optimizer.weight_decay": 0.02,
}
_LONG_REPLIES = {"batch_size": 8, "microbatches": 8, "data.reply": "step_by_step", "data.length_groups": 4}
# The arms of the ablations. Their steps take the same processor time, of which `cold_start` leaves half to GRPO.
_3X4 = _SMALL | {"data.family": "3x4-dfs", "data.eval_size": 500, "eval_every": 20_000}
_LARGE = _SMALL | {
    "steps": 12_000,
    "batch_size": 512,
    "microbatches": 1,
    "eval_every": 4000,
    "checkpoint_every": 4000,
    "model.width": 128,
    "model.layers": 8,
    "model.mlp_factor": 3,
    "data.eval_size": 10_000,
}
# The paper's data and the code's one epoch, on eight devices of 16 sequences.
_PUBLISHED = R1_DISTILL | {
    "steps": 3906,
    "batch_size": 128,
    "microbatches": 16,
    "shard_weights": True,
    "optimizer.learning_rate": 1e-5,
    "optimizer.schedule": "cosine",
    "optimizer.warmup_steps": 390,
    "optimizer.weight_decay": 0.0,
    "data.size": 500_000,
    "data.max_reply_tokens": 4096 - 612,  # The authors' limit counts the prompt.
    "data.reset_chance": 0.6,  # 83 % of mazes qualify, so half the replies have resets.
}
# The same mazes in both arms: in plain text, no longer solution fits the limit.
_TOKEN_ABLATION = _PUBLISHED | {"data.reply": "step_by_step", "data.max_moves": 8}

PRESETS: dict[str, dict[str, Any]] = {
    "": _SMALL,
    "early": _SMALL | {"steps": 2500},
    "step_by_step": _SMALL
    | {
        "steps": 3000,
        "batch_size": 16,
        "microbatches": 16,
        "data.family": "3x4-dfs",
        "data.reply": "step_by_step",
        "data.length_groups": 4,
        "data.eval_size": 500,
    },
    "step_by_step_5x5": _SMALL
    | _LONG_REPLIES
    | {
        "steps": 5000,
        "eval_every": 5000,
        "model.from_run": "runs/alphamaze_sft",
        "optimizer.learning_rate": 5e-3,
        "data.max_moves": 8,  # Attention's cost grows with the square of the moves.
        "data.max_eval_tokens": 1250,  # Room for MazeBench's 13 moves.
        "data.eval_size": 200,
    },
    "3x4_direct": _3X4 | {"steps": 15_000},
    "3x4_step_by_step": _3X4 | _LONG_REPLIES | {"steps": 3200},
    "3x4_characters": _3X4 | {"steps": 1600, "batch_size": 8, "microbatches": 8, "model.tokens": "characters"},
    "3x4_cold_start": _3X4 | {"steps": 7000},
    "large": _LARGE,
    "large_9x9": _LARGE | {"batch_size": 192, "data.family": "9x9-dfs", "data.eval_size": 2000},
    "smollm2": SMOLLM2
    | {
        "steps": 2000,
        "batch_size": 16,
        "model.added_tokens": True,
        "optimizer.learning_rate": 3e-4,
        "optimizer.schedule": "cosine",
        "optimizer.warmup_steps": 100,
    },
    "smollm2_cpu": SMOLLM2_ON_A_CPU
    | {
        "steps": 1875,
        "batch_size": 8,
        "model.added_tokens": True,
        "model.bare_prompt": True,
        "optimizer.learning_rate": 6e-3,
        "optimizer.warmup_steps": 10,
        "optimizer.weight_decay": 0.05,
    },
    "few_examples": _SMALL
    | {
        "steps": 3750,
        "batch_size": 4,
        "microbatches": 1,
        "eval_every": 1_000_000,
        "optimizer.learning_rate": 8e-3,
        "optimizer.warmup_steps": 20,
        "data.max_moves": 13,
    },
    "published": _PUBLISHED,
    "ablation_direct": _PUBLISHED | {"data.reply": "direct", "data.max_eval_tokens": 128, "data.max_reply_tokens": 128},
    "ablation_plain_text": _TOKEN_ABLATION,
    "ablation_added_tokens": _TOKEN_ABLATION | {"model.added_tokens": True},
}
DESCRIPTIONS = {
    "": "A small decoder from scratch, answering directly on 5x5 mazes, on a CPU",
    "early": "The same, stopped near the score from which the paper's GRPO starts",
    "step_by_step": "The same on 3x4 mazes, redrawing the maze at each move",
    "step_by_step_5x5": "The default run learns the published format on the published size",
    "3x4_direct": "The small ablations' common arm: direct replies in maze tokens",
    "3x4_step_by_step": "That arm with reasoning, for the same time",
    "3x4_characters": "That arm in plain characters, for the same time",
    "3x4_cold_start": "That arm for half the time, before GRPO",
    "large": "A larger decoder from scratch: for a GPU",
    "large_9x9": "The larger decoder on 9x9 mazes: for a GPU",
    "smollm2": "SmolLM2-135M with added maze tokens",
    "smollm2_cpu": "The same, made cheap enough for a CPU",
    "few_examples": "Its control: the small decoder from scratch, on as many mazes",
    "published": "The paper's recipe on R1-Distill-Qwen-1.5B: for eight accelerators",
    "ablation_direct": "The paper's recipe, without reasoning",
    "ablation_plain_text": "The paper's recipe on short mazes, without added tokens",
    "ablation_added_tokens": "The paper's recipe on short mazes, with added tokens",
}


def get_config(preset: str = "") -> ConfigDict:
    return new_config("alphamaze_sft", choose_preset(PRESETS, preset))
