"""The language model of AlphaMaze: a decoder of the Llama and Qwen kind, its weights and its sampler."""
