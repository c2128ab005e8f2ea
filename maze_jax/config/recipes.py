"""Settings that several config files share. The schema's defaults are the paper's optimiser and model size."""

_SPATIAL = {"model.name": "spatial", "model.context_length": 192, "data.reveal_map": True}

PAPER_MODELS: dict[str, dict[str, object]] = {
    "byte": {"model.name": "byte"},
    "aux": {"model.name": "aux", "model.head_weight": 0.1},
    "spatial": _SPATIAL | {"model.readout": "visual_only"},
    "full_text": _SPATIAL | {"model.readout": "full_text"},
}
PAPER_DESCRIPTIONS = {
    "byte": "The byte Transformer",
    "aux": "The Transformer with an auxiliary memory",
    "spatial": "The Transformer with a spatial memory, answering from its frame alone",
    "full_text": "The Transformer with a spatial memory, answering from its frame and the text",
}
PAPER_MIXES: dict[str, tuple[str, ...]] = {
    "A": ("3x3-keys-2step", "3x3-keys-4step", "3x3-keys-8step"),
    "B": ("4x4-keys-1step", "4x4-keys-2step", "4x4-keys-4step", "3x3-keys-1step", "3x3-keys-2step"),
    "C": ("3x4-rivers-1step", "3x4-rivers-2step", "3x4-rivers-4step", "4x4-keys-1step", "4x4-keys-2step"),
}
PAPER_TEXT_SIZE: dict[str, object] = {"model.width": 256, "model.layers": 5, "model.context_length": 2048}

MUON: dict[str, object] = {
    "optimizer.name": "muon",
    "optimizer.learning_rate": 5e-3,
    "optimizer.schedule": "cosine",
    "optimizer.warmup_steps": 100,
    "optimizer.weight_decay": 0.1,
}
CELLULAR = MUON | {
    "model.name": "cellular",
    "model.width": 48,
    "model.layers": 2,
    "model.mlp_factor": 2,
    "model.heads": 2,
    "data.length_groups": 1,  # The map costs far more than the walk, so padding is cheap.
}

FINAL_MAP = MUON | {
    "steps": 6000,
    "batch_size": 32,
    "select": "last",
    "optimizer.learning_rate": 2e-2,
    "optimizer.b2": 0.99,
}
FINAL_MAP_MODELS: dict[str, dict[str, object]] = {
    "": {},
    "byte": {"model.name": "byte", "model.layers": 3, "steps": 4000, "batch_size": 8},
    # It pays for every action up to the horizon, taken or not.
    "spatial": {
        "model.name": "spatial",
        "data.horizon": 4,
        "steps": 2500,
        "batch_size": 8,
        "optimizer.learning_rate": 1e-2,
    },
}
FINAL_MAP_DESCRIPTIONS = {
    "": "The frame model",
    "byte": "The byte Transformer, for about the same processor time",
    "spatial": "The Transformer with a spatial memory, for about the same processor time",
}

SMOLLM2: dict[str, object] = {
    "model.pretrained": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "data.max_reply_tokens": 96,
}
SMOLLM2_ON_A_CPU = SMOLLM2 | {
    "log_every": 25,
    "eval_every": 1_000_000,
    "checkpoint_every": 100,
    "select": "last",
    "model.lora_rank": 32,
    "model.frozen_layers": 20,
    "optimizer.name": "muon_lora",
    "optimizer.schedule": "linear",
    "data.max_moves": 13,  # MazeBench's longest solution.
    "data.max_reply_tokens": 14,
    "data.eval_size": 50,  # Scoring a maze costs over half as much as training on one.
}
R1_DISTILL: dict[str, object] = {
    "model.pretrained": "deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B",
    "model.remat": True,
    "data.reply": "reset",
    "data.temperature": 0.6,
    "data.max_eval_tokens": 20_000,
    "data.length_groups": 3,
}
