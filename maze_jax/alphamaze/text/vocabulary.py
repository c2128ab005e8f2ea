"""From maze tokens to a model's own, and from its tokens to text. A vocabulary is stored as Hugging Face's files."""

import collections
import json
import re
from collections.abc import Iterable, Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.maze_tokens import END, REPLY, MazeTokens
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.errors import InputError
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm.hub import TOKENIZER, TOKENIZER_CONFIG
from maze_jax.nn.sequences import squeeze
from maze_jax.trees import Array

OWN_KEY = "maze_jax_pieces"  # In the tokenizer's config, it marks the maze vocabulary.
KIND_KEY = "maze_jax_kind"
Kind = Literal["maze", "maze_and_bytes", "characters"]


class Vocabulary:
    """Turns maze tokens into a model's tokens.

    Rows are padded with `PAD_ID`: prompts on the left, replies on the right.
    """

    stops: tuple[int, ...]
    runs_on_device = False  # Whether `prompts` and `replies` can be traced.
    is_maze_tokens = False  # Whether its tokens are the maze tokens and no others.

    def tokens_for(self, board: tuple[int, int]) -> MazeTokens | None:
        """Returns the maze tokens to write a board of this size in, unless the vocabulary lacks its coordinates."""
        raise NotImplementedError

    def prompt_width(self, board: tuple[int, int]) -> int:
        """Returns a bound on the tokens of a prompt."""
        raise NotImplementedError

    def prompts(self, board: tuple[int, int], grids: Array, width: int = 0) -> Array:
        """Returns the framed prompts, padded to at least `width`."""
        raise NotImplementedError

    def replies(self, board: tuple[int, int], ids: Array, width: int) -> Array:
        """Returns the replies with their end token. One that needs more than `width` tokens is all padding."""
        raise NotImplementedError

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        raise NotImplementedError

    def decode(self, tokens: Sequence[int]) -> str:
        raise NotImplementedError

    def written_replies(self, texts: Sequence[str], width: int) -> np.ndarray:
        """Returns what `replies` does, for any text."""
        rows = np.full((len(texts), width), PAD_ID, np.int32)
        for row, tokens in zip(rows, self.encode(texts), strict=True):
            if len(tokens) < width:
                row[: len(tokens) + 1] = [*tokens, self.stops[0]]
        return rows

    def completion(self, tokens: Sequence[int]) -> str:
        """Returns the text of a sampled row, without its stop token."""
        return self.decode([token for token in tokens if token != PAD_ID and token not in self.stops])


class MazeVocabulary(Vocabulary):
    """The vocabulary of a model trained from scratch, whose prompt is the bare grid.

    It has the maze tokens; or those and the 256 bytes, for whatever else a file's replies say; or the bytes alone.
    """

    stops = (END,)
    runs_on_device = True

    def __init__(self, maze_tokens: MazeTokens, kind: Kind = "maze") -> None:
        self.maze_tokens = maze_tokens
        self.kind = kind
        self.is_maze_tokens = kind == "maze"
        self._words = maze_tokens.texts[: REPLY + 1] if kind == "characters" else maze_tokens.texts
        self._bytes = [word.encode() for word in self._words]
        if kind != "maze":
            self._bytes += [bytes([byte]) for byte in range(256)]
        # In a file's text, <|end|> is only text.
        self._numbers = {piece: number for number, piece in reversed(list(enumerate(self._bytes))) if number > REPLY}
        self._piece = _longest_match([piece for piece in self._numbers if len(piece) > 1])

    @property
    def size(self) -> int:
        return len(self._bytes)

    def tokens_for(self, board: tuple[int, int]) -> MazeTokens | None:
        rows, columns = self.maze_tokens.board
        return self.maze_tokens if board[0] <= rows and board[1] <= columns else None

    def prompt_width(self, board: tuple[int, int]) -> int:
        return board[0] * (self._cell_width() * board[1] + 1)

    def reply_width(self, maze_tokens: int, *, is_direct: bool) -> int:
        """Returns a bound on the tokens, the last included, of a reply of so many maze tokens."""
        longest_move = self._longest(ACTION_WORDS)
        return maze_tokens * (longest_move if is_direct else -(-self._cell_width() // 3)) + 1

    def prompts(self, board: tuple[int, int], grids: Array, width: int = 0) -> jax.Array:
        if self.kind == "characters":
            spelled = self._spelled(grids)
            width = self.prompt_width(board) - 1
            grids = jax.vmap(lambda row: squeeze(row[::-1], width, PAD_ID)[0][::-1])(spelled)
        return jnp.pad(grids, ((0, 0), (0, 1)), constant_values=REPLY)

    def replies(self, board: tuple[int, int], ids: Array, width: int) -> jax.Array:
        if self.kind == "characters":
            ids = jax.vmap(lambda row: squeeze(row, width, PAD_ID)[0])(self._spelled(ids))
        lengths = jnp.sum(ids != PAD_ID, 1, keepdims=True)
        rows = jnp.pad(ids, ((0, 0), (0, width)), constant_values=PAD_ID)[:, :width]
        return jnp.where(lengths < width, jnp.where(jnp.arange(width) == lengths, END, rows), PAD_ID)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        try:
            return [list(map(self._numbers.__getitem__, self._piece.findall(text.encode()))) for text in texts]
        except KeyError as error:
            raise InputError(
                f"the reply has the character {error.args[0].decode(errors='replace')!r}, which the vocabulary of the "
                "model that this run starts from lacks; a model trained on files from scratch has every character"
            ) from None

    def decode(self, tokens: Sequence[int]) -> str:
        return b"".join([self._bytes[token] for token in tokens]).decode(errors="replace")

    def files(self) -> dict[str, bytes]:
        """Returns a `transformers` tokenizer with the same tokens, and a chat template that keeps only the grid."""
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        names = [*self._words, *(f"<0x{byte:02X}>" for byte in range(self.size - len(self._words)))]
        model = {"type": "WordLevel", "unk_token": "<unk>"}
        tokenizer = {
            "version": "1.0",
            "added_tokens": [
                {"id": number, "content": text, "special": number in (END, REPLY), **flags}
                for number, text in enumerate(self._words)
            ],
            "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
            "model": (model if self.is_maze_tokens else {"type": "BPE", "merges": [], "byte_fallback": True})
            | {"vocab": {name: number for number, name in enumerate(names)}},
        }
        settings = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
            "eos_token": names[END],
            "pad_token": names[END],
            "chat_template": strings.GRID_TEMPLATE + names[REPLY],
            OWN_KEY: self.maze_tokens.board,
            KIND_KEY: self.kind,
        }
        return {TOKENIZER: json.dumps(tokenizer).encode(), TOKENIZER_CONFIG: json.dumps(settings).encode()}

    def _cell_width(self) -> int:
        parts = strings.coordinates(self.maze_tokens.board), strings.WALLS.values(), strings.MARKERS
        return sum(map(self._longest, parts))

    def _longest(self, names: Iterable[str]) -> int:
        return max(map(len, self.encode([strings.token(name, self.maze_tokens.spelling) for name in names])))

    def _spelled(self, ids: Array) -> jax.Array:
        """Returns each row's characters, with padding after each maze token."""
        spellings = [*self.encode(self.maze_tokens.texts), []]  # The last is for PAD_ID.
        longest = max(map(len, spellings))
        table = np.array([row + [PAD_ID] * (longest - len(row)) for row in spellings], np.int32)
        return jnp.asarray(table)[ids].reshape(len(ids), -1)


def _longest_match(pieces: Sequence[bytes]) -> re.Pattern[bytes]:
    """Matches the longest piece, or else one byte. Most pieces open alike, so sharing that part is much faster."""
    endings = collections.defaultdict(list)
    for piece in sorted(pieces, key=len, reverse=True):
        endings[piece[:2]].append(re.escape(piece[2:]))
    groups = [b"%b(?:%b)" % (re.escape(opening), b"|".join(rests)) for opening, rests in endings.items()]
    return re.compile(b"|".join([*groups, b"."]), re.DOTALL)
