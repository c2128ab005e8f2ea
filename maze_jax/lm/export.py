"""The small files of an export, with which `transformers` prompts and decodes as we do."""

import json

from maze_jax.aliases import Json
from maze_jax.lm.chat import chat_template, with_chat_template
from maze_jax.lm.hub import GENERATION_CONFIG, TOKENIZER_CONFIG, Files, with_settings
from maze_jax.lm.sampler import Sampler
from maze_jax.lm.tokenizer import TOKENIZER_CLASS


def files_to_export(files: Files, sampler: Sampler) -> dict[str, bytes]:
    """Returns a run's files without the base model's way of sampling, such as a repetition penalty."""
    generation: Json = {
        "eos_token_id": list(sampler.stops),
        "pad_token_id": sampler.stops[0],
        "max_new_tokens": sampler.length,
        "do_sample": sampler.temperature > 0,
    }
    if sampler.temperature:
        generation |= {"temperature": sampler.temperature, "top_k": 0}
    files = with_chat_template(files, chat_template(files))
    files = with_settings(files, TOKENIZER_CONFIG, {"tokenizer_class": TOKENIZER_CLASS, "padding_side": "left"})
    return files | {GENERATION_CONFIG: json.dumps(generation).encode()}
