"""The sampling work that both sides do."""

from maze_jax.lm.architecture import Architecture

SMOLLM2 = Architecture(
    vocabulary=49_152, width=576, mlp_width=1536, layers=30, heads=9, kv_heads=3, head_width=64, tied=True
)
COMPLETIONS = 32
PROMPT_TOKENS = 128
NEW_TOKENS = 32
