"""From pieces to a model's tokens, and from its tokens to text. A vocabulary is stored as Hugging Face's files."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from maze_jax.formats.alphamaze import words
from maze_jax.formats.alphamaze.pieces import END, NOTHING, REPLY, Pieces

TOKENIZER, TOKENIZER_CONFIG = "tokenizer.json", "tokenizer_config.json"
OWN_KEY = "maze_jax_pieces"  # In the tokenizer's config, it marks the maze vocabulary.

Files = Mapping[str, bytes]


class Vocabulary:
    """Rows of tokens are padded with `NOTHING`: prompts on the left, replies on the right."""

    stops: tuple[int, ...]
    runs_on_device = False

    def pieces_for(self, board: tuple[int, int]) -> Pieces | None:
        """The pieces to write a board of this size in, unless the vocabulary lacks its coordinates."""
        raise NotImplementedError

    def prompt_width(self, board: tuple[int, int]) -> int:
        """A bound on the tokens of a prompt."""
        raise NotImplementedError

    def prompts(self, board: tuple[int, int], grids: Any, width: int = 0) -> Any:
        """The framed prompts, padded to at least `width`."""
        raise NotImplementedError

    def replies(self, board: tuple[int, int], pieces: Any, width: int) -> Any:
        """The replies with their end token. One that needs more than `width` tokens is all padding."""
        raise NotImplementedError

    def decode(self, tokens: Sequence[int]) -> str:
        raise NotImplementedError

    def completion(self, tokens: Sequence[int]) -> str:
        """The text of a sampled row, without its stop token."""
        return self.decode([token for token in tokens if token != NOTHING and token not in self.stops])


class MazeVocabulary(Vocabulary):
    """Each piece is a token, and a prompt is the bare grid."""

    stops = (END,)
    runs_on_device = True

    def __init__(self, pieces: Pieces) -> None:
        self.pieces = pieces

    def pieces_for(self, board: tuple[int, int]) -> Pieces | None:
        return self.pieces if board[0] <= self.pieces.board[0] and board[1] <= self.pieces.board[1] else None

    def prompt_width(self, board: tuple[int, int]) -> int:
        return board[0] * (3 * board[1] + 1)

    def prompts(self, board: tuple[int, int], grids: Any, width: int = 0) -> jax.Array:
        return jnp.pad(grids, ((0, 0), (0, 1)), constant_values=REPLY)

    def replies(self, board: tuple[int, int], pieces: Any, width: int) -> jax.Array:
        lengths = jnp.sum(pieces != NOTHING, 1, keepdims=True)
        rows = jnp.pad(pieces, ((0, 0), (0, width)), constant_values=NOTHING)[:, :width]
        return jnp.where(lengths < width, jnp.where(jnp.arange(width) == lengths, END, rows), NOTHING)

    def decode(self, tokens: Sequence[int]) -> str:
        return self.pieces.text(tokens)

    def files(self) -> dict[str, bytes]:
        """A tokenizer for `transformers` that finds the same pieces, and a chat template that keeps the grid alone."""
        texts = self.pieces.texts
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        tokenizer = {
            "version": "1.0",
            "added_tokens": [
                {"id": piece, "content": text, "special": piece in (END, REPLY), **flags}
                for piece, text in enumerate(texts)
            ],
            "decoder": {"type": "Fuse"},
            "model": {"type": "WordLevel", "vocab": {t: piece for piece, t in enumerate(texts)}, "unk_token": "<unk>"},
        }
        settings = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
            "eos_token": texts[END],
            "pad_token": texts[END],
            "chat_template": f"{{{{ messages[-1].content.split('{words.BEFORE_GRID}')[-1] | trim }}}}{texts[REPLY]}",
            OWN_KEY: self.pieces.board,
        }
        return {TOKENIZER: json.dumps(tokenizer).encode(), TOKENIZER_CONFIG: json.dumps(settings).encode()}
