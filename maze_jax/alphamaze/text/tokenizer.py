"""A pretrained model's tokenizer and chat framing, on the host."""

import json
from collections.abc import Sequence

import numpy as np

from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.alphamaze.text.vocabulary import KIND_KEY, OWN_KEY, MazeVocabulary, Vocabulary
from maze_jax.errors import InputError, optional_module
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm.hub import CHAT_TEMPLATE, GENERATION_CONFIG, TOKENIZER, TOKENIZER_CONFIG, Files, settings_in
from maze_jax.lm.tokenizer import end_token, open_tokenizer, special_tokens
from maze_jax.trees import Array

_PLACEHOLDER = "MAZEJAXPROMPT"
_SLACK = 4  # Tokens, in case the two marked cells split otherwise than blank ones.


def load_vocabulary(files: Files, spelling: str) -> Vocabulary:
    settings = settings_in(files, TOKENIZER_CONFIG)
    if board := settings.get(OWN_KEY):
        return MazeVocabulary(MazeTokens((board[0], board[1]), spelling), settings.get(KIND_KEY, "maze"))
    return PretrainedVocabulary(files, spelling)


def add_tokens(files: Files, tokens: Sequence[str]) -> tuple[dict[str, bytes], list[int]]:
    """The files with a tokenizer that has these as ordinary tokens, and the ids of those that it lacked."""
    tokenizer = open_tokenizer(files)
    new = [token for token in tokens if tokenizer.token_to_id(token) is None]
    tokenizer.add_tokens([optional_module("tokenizers", "pretrained").AddedToken(t, normalized=False) for t in new])
    settings = settings_in(files, TOKENIZER_CONFIG)
    settings.pop("added_tokens_decoder", None)  # `transformers` would take this older list instead of the tokenizer's.
    changed = {TOKENIZER: tokenizer.to_str().encode(), TOKENIZER_CONFIG: json.dumps(settings).encode()}
    return {**files, **changed}, list(map(tokenizer.token_to_id, new))


def leave_thinking_to_the_model(files: Files) -> dict[str, bytes]:
    """The files with a chat template that does not open the reasoning itself, as later ones of R1 do."""
    if not _framing(files)[1].endswith(strings.THINK):
        return dict(files)
    inner = "{% set framed %}" + _template(files).removesuffix("\n") + "{% endset %}"
    template = inner + "{{ framed[:-" + str(len(strings.THINK)) + "] if add_generation_prompt else framed }}"
    settings = settings_in(files, TOKENIZER_CONFIG)
    settings.pop("chat_template", None)
    return {**files, CHAT_TEMPLATE: template.encode(), TOKENIZER_CONFIG: json.dumps(settings).encode()}


class PretrainedVocabulary(Vocabulary):
    def __init__(self, files: Files, spelling: str) -> None:
        self._tokenizer, self._spelling = open_tokenizer(files), spelling
        self._end = end_token(self._tokenizer, files)
        others = np.ravel(settings_in(files, GENERATION_CONFIG).get("eos_token_id") or []).tolist()
        self.stops = tuple(dict.fromkeys([self._end, *others]))
        self._before, self._after = _framing(files)

    @property
    def size(self) -> int:
        return self._tokenizer.get_vocab_size()

    def tokens_for(self, board: tuple[int, int]) -> MazeTokens:
        return MazeTokens(board, self._spelling)

    def prompt_width(self, board: tuple[int, int]) -> int:
        def grid(wall: str) -> str:
            rows = np.reshape(strings.coordinates(board), board)
            cells = ([name for place in row for name in (place, wall, "blank")] for row in rows)
            return "\n".join("".join(strings.token(name, self._spelling) for name in row) for row in cells)

        return max(map(len, self.encode([self._frame(grid(wall)) for wall in strings.WALLS.values()]))) + _SLACK

    def prompts(self, board: tuple[int, int], grids: Array, width: int = 0) -> np.ndarray:
        encoded = self.encode(list(map(self._frame, self._texts(board, grids))))
        width = max(width, *map(len, encoded))
        return np.array([[PAD_ID] * (width - len(row)) + row for row in encoded], np.int32)

    def replies(self, board: tuple[int, int], ids: Array, width: int) -> np.ndarray:
        return self.written_replies(self._texts(board, ids), width)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch(texts, add_special_tokens=False)]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=False)

    def _texts(self, board: tuple[int, int], ids: Array) -> list[str]:
        return list(map(self.tokens_for(board).text, np.asarray(ids).tolist()))

    def _frame(self, grid: str) -> str:
        return self._before + strings.instruction(self._spelling) + grid + self._after


def _template(files: Files) -> str:
    if CHAT_TEMPLATE in files:
        return files[CHAT_TEMPLATE].decode()
    template = settings_in(files, TOKENIZER_CONFIG).get("chat_template") or ""
    if isinstance(template, list):
        return next((named["template"] for named in template if named["name"] == "default"), "")
    return template


def _framing(files: Files) -> tuple[str, str]:
    """What the chat template puts before and after a user's message. Replies never pass through it: R1's template
    would drop their reasoning.
    """
    template, special = _template(files), special_tokens(files)
    if not template:
        return special["bos_token"], "\n"
    jinja2, sandbox = (optional_module(name, "pretrained") for name in ("jinja2", "jinja2.sandbox"))
    environment = sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = json.dumps
    try:
        messages = [{"role": "user", "content": _PLACEHOLDER}]
        text = environment.from_string(template).render(messages=messages, add_generation_prompt=True, **special)
        before, after = text.split(_PLACEHOLDER)
    except (jinja2.TemplateError, ValueError) as error:
        raise InputError(f"its chat template cannot frame one message: {error}") from None
    return before, after
