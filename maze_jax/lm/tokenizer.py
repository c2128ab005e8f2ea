"""The tokenizer of a Hugging Face folder."""

from typing import Any

from maze_jax.errors import InputError, optional_module
from maze_jax.lm.hub import TOKENIZER, TOKENIZER_CONFIG, Files, settings_in


def open_tokenizer(files: Files) -> Any:
    tokenizers = optional_module("tokenizers", "pretrained")
    try:
        tokenizer = tokenizers.Tokenizer.from_buffer(files[TOKENIZER])
    except ValueError as error:
        raise InputError(f"its {TOKENIZER} is damaged: {error}") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def special_tokens(files: Files) -> dict[str, str]:
    tokens = {key: settings_in(files, TOKENIZER_CONFIG).get(key) or "" for key in ("bos_token", "eos_token")}
    return {key: token["content"] if isinstance(token, dict) else token for key, token in tokens.items()}


def end_token(tokenizer: Any, files: Files) -> int:
    if (end := tokenizer.token_to_id(special_tokens(files)["eos_token"])) is None:
        raise InputError(f"its {TOKENIZER_CONFIG} names no eos_token that its tokenizer has")
    return end


def check_vocabulary(tokens: int, rows: int) -> None:
    if tokens > rows:
        raise InputError(f"its tokenizer has {tokens:,} tokens, more than the model")
