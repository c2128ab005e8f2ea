"""A pretrained model's tokenizer and chat framing, on the host."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.maze_tokens import MazeTokens
from maze_jax.alphamaze.text.vocabulary import KIND_KEY, OWN_KEY, MazeVocabulary, Vocabulary
from maze_jax.lm.chat import after_message, chat_template, frame, with_chat_template
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm.hub import TOKENIZER_CONFIG, Files, end_tokens_in, settings_in
from maze_jax.lm.tokenizer import open_tokenizer
from maze_jax.trees import Array

_SLACK = 4  # Tokens, in case the origin and the target split otherwise in other cells.


def load_vocabulary(files: Files, spelling: str) -> Vocabulary:
    settings = settings_in(files, TOKENIZER_CONFIG)
    board = settings.get(OWN_KEY)
    if board:
        return MazeVocabulary(MazeTokens((board[0], board[1]), spelling), settings.get(KIND_KEY, "maze"))
    return PretrainedVocabulary(files, spelling)


def leave_thinking_to_the_model(files: Files) -> dict[str, bytes]:
    """Returns the files with a chat template that does not open the reasoning itself, as later ones of R1 do."""
    template = chat_template(files)
    if not after_message(open_tokenizer(files), template).endswith(strings.THINK):
        return dict(files)
    framed = "{% set framed %}\n" + template.removesuffix("\n") + "{% endset %}"
    shortened = "{{ framed[:-" + str(len(strings.THINK)) + "] if add_generation_prompt else framed }}"
    return with_chat_template(files, framed + shortened)


def with_bare_prompt(files: Files, spelling: str) -> dict[str, bytes]:
    """Returns the files with a chat template that keeps only the grid, without its blanks and its ends of lines.

    The template does the cutting, so that an export takes the published prompt.
    """
    cuts = f"{{% filter replace('{strings.token('blank', spelling)}', '') | replace('\\n', '') %}}"
    grid = cuts + strings.GRID_TEMPLATE + "{% endfilter %}"
    return with_chat_template(files, "{{ bos_token }}" + grid + "{{ '\\n' }}")


class PretrainedVocabulary(Vocabulary):
    """A pretrained model's vocabulary.

    Only prompts pass through the chat template, since R1's would drop a reply's reasoning.
    """

    def __init__(self, files: Files, spelling: str) -> None:
        self._tokenizer = open_tokenizer(files)
        self._spelling = spelling
        self.stops = tuple(dict.fromkeys([self._tokenizer.eos_token_id, *end_tokens_in(files)]))
        self._template = chat_template(files)

    @property
    def size(self) -> int:
        return len(self._tokenizer)

    def tokens_for(self, board: tuple[int, int]) -> MazeTokens:
        return MazeTokens(board, self._spelling)

    def prompt_width(self, board: tuple[int, int]) -> int:
        def grid(wall: str) -> str:
            marks = itertools.chain(("origin", "target"), itertools.repeat("blank"))
            rows = np.reshape(strings.coordinates(board), board)
            cells = ([name for place in row for name in (place, wall, next(marks))] for row in rows)
            return "\n".join("".join(strings.token(name, self._spelling) for name in row) for row in cells)

        longest = max(map(len, self.encode([self._frame(grid(wall)) for wall in strings.WALLS.values()])))
        [origin] = self.encode([strings.token("origin", self._spelling)])
        return longest if len(origin) == 1 else longest + _SLACK

    def prompts(self, board: tuple[int, int], grids: Array, width: int = 0) -> np.ndarray:
        encoded = self.encode(list(map(self._frame, self._texts(board, grids))))
        width = max(width, *map(len, encoded))
        return np.array([[PAD_ID] * (width - len(row)) + row for row in encoded], np.int32)

    def replies(self, board: tuple[int, int], ids: Array, width: int) -> np.ndarray:
        return self.written_replies(self._texts(board, ids), width)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self._tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(list(tokens), skip_special_tokens=False)

    def words_of(self, token: int) -> list[int]:
        """Returns the tokens that spell a maze token's name as plain words.

        A column is a letter, as on a chessboard, since two digits would be the same words in either order.
        """
        words = re.findall(r"[a-z0-9]+", self.decode([token]))
        if words[0].isdigit():
            row, column = words
            words = [chr(ord("a") + int(column)) + row]
        return self.encode(["".join(f" {word}" for word in words)])[0]

    def _texts(self, board: tuple[int, int], ids: Array) -> list[str]:
        return list(map(self.tokens_for(board).text, np.asarray(ids).tolist()))

    def _frame(self, grid: str) -> str:
        return frame(self._tokenizer, self._template, strings.instruction(self._spelling) + grid)
