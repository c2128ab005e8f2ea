"""The language model of AlphaMaze: a decoder of the Llama and Qwen2 kind, its weights and its sampler."""
