"""The tokenizer of a Hugging Face folder, which `transformers` loads without PyTorch."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from maze_jax.errors import InputError, optional_module
from maze_jax.lm.hub import SPECIAL_TOKENS, TOKENIZER, TOKENIZER_CONFIG, Files, settings_in

Tokenizer = Any  # A `transformers.PreTrainedTokenizerFast`.
# This class follows tokenizer.json and runs no code of the model's. `AutoTokenizer` may choose one that splits text
# by rules of its own: for SmolLM2 they differ, before a digit, from those that the model was trained with.
TOKENIZER_CLASS = "PreTrainedTokenizerFast"
_FILES = (TOKENIZER, TOKENIZER_CONFIG, SPECIAL_TOKENS)


def open_tokenizer(files: Files) -> Tokenizer:
    """Returns the tokenizer, which has an end token."""
    tokenizer_class = getattr(_transformers(), TOKENIZER_CLASS)
    settings_in(files, TOKENIZER_CONFIG)  # So that a refusal names the right file.
    with tempfile.TemporaryDirectory() as folder:
        for name in files.keys() & _FILES:
            Path(folder, name).write_bytes(files[name])
        try:
            tokenizer = tokenizer_class.from_pretrained(folder, clean_up_tokenization_spaces=False)
        except Exception as error:  # The Rust parser raises the base class.
            raise InputError(f"its {TOKENIZER} is damaged, or does not fit its {TOKENIZER_CONFIG}: {error}") from None
    if tokenizer.eos_token_id is None:
        raise InputError(f"its {TOKENIZER_CONFIG} names no eos_token")
    return tokenizer


def add_tokens(files: Files, tokens: Sequence[str]) -> tuple[dict[str, bytes], list[int]]:
    """Returns the files with a tokenizer that has these as ordinary tokens, and the ids of those that it lacked."""
    tokenizer = open_tokenizer(files)
    known = tokenizer.get_vocab()
    new = [token for token in tokens if token not in known]
    tokenizer.add_tokens([_transformers().AddedToken(token, normalized=False) for token in new])
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        saved = {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}
    others = {name: content for name, content in files.items() if name not in _FILES}
    return saved | others, tokenizer.convert_tokens_to_ids(new)


def check_vocabulary(tokens: int, rows: int) -> None:
    if tokens > rows:
        raise InputError(f"its tokenizer has {tokens:,} tokens, more than the model")


def _transformers() -> ModuleType:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # Else it says that models need PyTorch.
    return optional_module("transformers", "pretrained")
