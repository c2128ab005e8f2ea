"""A model's chat template. `transformers` renders it, in its sandbox."""

import datetime
import json
import re

from maze_jax.errors import InputError
from maze_jax.lm.hub import CHAT_TEMPLATE, TOKENIZER_CONFIG, Files, settings_in
from maze_jax.lm.tokenizer import Tokenizer

_PLACEHOLDER = "MAZEJAXPROMPT"
_PLAIN_TEXT = "{{ bos_token }}{{ messages[-1].content }}{{ '\\n' }}"  # For a model without a template.
_FIXED_DATE = datetime.datetime(2025, 1, 1)


def chat_template(files: Files) -> str:
    """Returns the template that a run and its export use. It gives the same prompt on every day."""
    template = settings_in(files, TOKENIZER_CONFIG).get("chat_template")
    if CHAT_TEMPLATE in files:
        template = files[CHAT_TEMPLATE].decode()
    if isinstance(template, list):
        template = next((named["template"] for named in template if named["name"] == "default"), None)
    return _without_clock(template or _PLAIN_TEXT)


def with_chat_template(files: Files, template: str) -> dict[str, bytes]:
    """Returns the files with this template in place of their own."""
    settings = settings_in(files, TOKENIZER_CONFIG)
    settings.pop("chat_template", None)
    return {**files, CHAT_TEMPLATE: template.encode(), TOKENIZER_CONFIG: json.dumps(settings).encode()}


def frame(tokenizer: Tokenizer, template: str, message: str) -> str:
    """Returns the prompt that asks for a reply to a user's message."""
    messages = [{"role": "user", "content": message}]
    try:
        return tokenizer.apply_chat_template(
            messages, chat_template=template, add_generation_prompt=True, tokenize=False
        )
    except Exception as error:  # A template is a program, and may raise anything.
        raise InputError(f"its chat template cannot frame one message: {error}") from None


def after_message(tokenizer: Tokenizer, template: str) -> str:
    """Returns what a template puts between a user's message and the reply."""
    parts = frame(tokenizer, template, _PLACEHOLDER).split(_PLACEHOLDER)
    if len(parts) != 2:
        raise InputError(f"its chat template cannot frame one message: it writes the message {len(parts) - 1} times")
    return parts[1]


def _without_clock(template: str) -> str:
    """Hides `strftime_now`, by which `transformers` tells a template today's date."""
    if "strftime_now" not in template:
        return template
    if re.search(r"strftime_now\s+is\s+(not\s+)?(un)?defined", template):
        # The template has a date of its own to fall back on, as Llama 3.2's has.
        first_line = "{% set strftime_now = no_clock %}\n"
    else:
        directives = sorted(set(re.findall(r"%-?[aAbBdHImMpSyY]", template)))
        filters = "".join(f" | replace('{each}', '{_FIXED_DATE.strftime(each)}')" for each in directives)
        first_line = "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}\n"
    return template if first_line in template else first_line + template
