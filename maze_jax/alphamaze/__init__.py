"""AlphaMaze: a language model learns to solve mazes by SFT, then by GRPO."""
