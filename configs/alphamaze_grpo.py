"""GRPO on mazes. Each preset starts from the run that the same preset of alphamaze_sft.py leaves under runs/."""

from typing import Any

from ml_collections import ConfigDict

from maze_jax.config import choose_preset, new_config
from maze_jax.config.recipes import R1_DISTILL, SMOLLM2, SMOLLM2_ON_A_CPU

_SMALL: dict[str, Any] = {
    "seed": 1,  # Else it would draw the mazes that SFT began with.
    "steps": 400,
    "log_every": 50,
    "eval_every": 400,
    "checkpoint_every": 200,
    "model.from_run": "runs/alphamaze_sft",
    "grpo.group_size": 8,
    "grpo.temperature": 1.0,
    "grpo.beta": 0.0,
    "grpo.advantage_scale": "mean",
    "optimizer.name": "muon",
    "optimizer.learning_rate": 7e-4,
    "optimizer.schedule": "linear",
    "optimizer.warmup_steps": 20,
    "optimizer.weight_decay": 0.0,
}
_3X4 = _SMALL | {"data.family": "3x4-dfs", "data.eval_size": 500, "eval_every": 10_000}
_LARGE = _SMALL | {"steps": 400, "batch_size": 256}
_PUBLISHED_OPTIMIZER: dict[str, Any] = {
    "seed": 1,
    "steps": 2000,
    "batch_size": 8,  # Prompts, as TRL 0.14 counts. TRL 0.15 counts completions, and so would take 2 prompts.
    "log_every": 10,
    "eval_every": 200,
    "checkpoint_every": 200,
    "optimizer.learning_rate": 1e-6,
    "optimizer.schedule": "cosine",
    "optimizer.warmup_steps": 200,
    "optimizer.weight_decay": 0.1,
    "optimizer.clip_norm": 0.1,
    "optimizer.b2": 0.99,
}
_SMOLLM2 = SMOLLM2 | _PUBLISHED_OPTIMIZER | {"model.lora_rank": 32, "optimizer.learning_rate": 2e-5}
_PUBLISHED = R1_DISTILL | _PUBLISHED_OPTIMIZER | {"model.lora_rank": 128, "grpo.reward": "paper", "data.size": 150_000}


def _after_sft(preset: str) -> dict[str, Any]:
    return {"model.pretrained": "", "model.from_run": f"runs/alphamaze_sft-{preset}"}


PRESETS: dict[str, dict[str, Any]] = {
    # Few mazes are still failed, so it takes many small steps.
    "": _SMALL | {"steps": 3000, "eval_every": 3000, "checkpoint_every": 500, "optimizer.learning_rate": 3e-4},
    "early": _SMALL
    | _after_sft("early")
    | {"steps": 1100, "eval_every": 550, "checkpoint_every": 550, "optimizer.learning_rate": 2e-3},
    "step_by_step": _SMALL
    | _after_sft("step_by_step")
    | {
        "steps": 100,
        "batch_size": 8,
        "microbatches": 8,
        "grpo.group_size": 4,
        "grpo.reward": "paper",
        "data.family": "3x4-dfs",
        "data.reply": "step_by_step",
        "data.length_groups": 4,
        "data.eval_size": 500,
    },
    "3x4_cold_start": _3X4 | _after_sft("3x4_cold_start") | {"steps": 4500},
    "3x4_no_sft": _3X4 | {"model.from_run": "", "steps": 8500, "optimizer.learning_rate": 3e-3},
    "large": _LARGE | _after_sft("large") | {"data.eval_size": 10_000},
    "large_9x9": _LARGE | _after_sft("large_9x9") | {"batch_size": 96, "data.family": "9x9-dfs"},
    "smollm2": _SMOLLM2 | _after_sft("smollm2"),
    "smollm2_cpu": _SMALL
    | SMOLLM2_ON_A_CPU
    | _after_sft("smollm2_cpu")
    | {
        "steps": 200,
        "batch_size": 8,
        "optimizer.learning_rate": 8e-4,
        "optimizer.warmup_steps": 5,
        "data.max_moves": 8,  # Each completion pays for the longest, and 9 in 10 of MazeBench are this short.
        "data.max_reply_tokens": 9,
        "data.max_eval_tokens": 14,
    },
    "smollm2_no_sft": _SMOLLM2,
    "published": _PUBLISHED | _after_sft("published") | {"microbatches": 8},
    "ablation_no_sft": _PUBLISHED | {"microbatches": 8},
}
DESCRIPTIONS = {
    "": "After the default SFT run, rewarded by the judge, on a CPU",
    "early": "After that SFT preset, where GRPO has most to add: the paper's finding, on a CPU",
    "step_by_step": "After that SFT preset, with the paper's reward",
    "3x4_cold_start": "After that SFT preset: a small ablation's arm with SFT",
    "3x4_no_sft": "Its other arm: from scratch, for the time of both stages",
    "large": "After that SFT preset: for a GPU",
    "large_9x9": "After that SFT preset: for a GPU",
    "smollm2": "After that SFT preset, with LoRA",
    "smollm2_cpu": "After that SFT preset, with LoRA, on a CPU",
    "smollm2_no_sft": "SmolLM2-135M with LoRA, without SFT",
    "published": "The paper's recipe, after that SFT preset",
    "ablation_no_sft": "The paper's recipe, without SFT",
}


def get_config(preset: str = "") -> ConfigDict:
    return new_config("alphamaze_grpo", choose_preset(PRESETS, preset))
