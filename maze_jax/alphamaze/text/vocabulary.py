"""From maze tokens to a model's own, and from its tokens to text. A vocabulary is stored as Hugging Face's files."""

import json
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from maze_jax.alphamaze.text import strings
from maze_jax.alphamaze.text.maze_tokens import END, REPLY, MazeTokens
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm.hub import TOKENIZER, TOKENIZER_CONFIG
from maze_jax.trees import Array

OWN_KEY = "maze_jax_pieces"  # In the tokenizer's config, it marks the maze vocabulary.


class Vocabulary:
    """Rows of tokens are padded with `PAD_ID`: prompts on the left, replies on the right."""

    stops: tuple[int, ...]
    runs_on_device = False

    def tokens_for(self, board: tuple[int, int]) -> MazeTokens | None:
        """The maze tokens to write a board of this size in, unless the vocabulary lacks its coordinates."""
        raise NotImplementedError

    def prompt_width(self, board: tuple[int, int]) -> int:
        """A bound on the tokens of a prompt."""
        raise NotImplementedError

    def prompts(self, board: tuple[int, int], grids: Array, width: int = 0) -> Array:
        """The framed prompts, padded to at least `width`."""
        raise NotImplementedError

    def replies(self, board: tuple[int, int], ids: Array, width: int) -> Array:
        """The replies with their end token. One that needs more than `width` tokens is all padding."""
        raise NotImplementedError

    def decode(self, tokens: Sequence[int]) -> str:
        raise NotImplementedError

    def completion(self, tokens: Sequence[int]) -> str:
        """The text of a sampled row, without its stop token."""
        return self.decode([token for token in tokens if token != PAD_ID and token not in self.stops])


class MazeVocabulary(Vocabulary):
    """The model's tokens are the maze tokens, and a prompt is the bare grid."""

    stops = (END,)
    runs_on_device = True

    def __init__(self, maze_tokens: MazeTokens) -> None:
        self.maze_tokens = maze_tokens

    def tokens_for(self, board: tuple[int, int]) -> MazeTokens | None:
        return (
            self.maze_tokens
            if board[0] <= self.maze_tokens.board[0] and board[1] <= self.maze_tokens.board[1]
            else None
        )

    def prompt_width(self, board: tuple[int, int]) -> int:
        return board[0] * (3 * board[1] + 1)

    def prompts(self, board: tuple[int, int], grids: Array, width: int = 0) -> jax.Array:
        return jnp.pad(grids, ((0, 0), (0, 1)), constant_values=REPLY)

    def replies(self, board: tuple[int, int], ids: Array, width: int) -> jax.Array:
        lengths = jnp.sum(ids != PAD_ID, 1, keepdims=True)
        rows = jnp.pad(ids, ((0, 0), (0, width)), constant_values=PAD_ID)[:, :width]
        return jnp.where(lengths < width, jnp.where(jnp.arange(width) == lengths, END, rows), PAD_ID)

    def decode(self, tokens: Sequence[int]) -> str:
        return self.maze_tokens.text(tokens)

    def files(self) -> dict[str, bytes]:
        """A tokenizer for `transformers` that finds the same tokens, and a chat template that keeps the grid alone."""
        texts = self.maze_tokens.texts
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        tokenizer = {
            "version": "1.0",
            "added_tokens": [
                {"id": number, "content": text, "special": number in (END, REPLY), **flags}
                for number, text in enumerate(texts)
            ],
            "decoder": {"type": "Fuse"},
            "model": {
                "type": "WordLevel",
                "vocab": {t: number for number, t in enumerate(texts)},
                "unk_token": "<unk>",
            },
        }
        settings = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
            "eos_token": texts[END],
            "pad_token": texts[END],
            "chat_template": f"{{{{ messages[-1].content.split('{strings.BEFORE_GRID}')[-1] | trim }}}}{texts[REPLY]}",
            OWN_KEY: self.maze_tokens.board,
        }
        return {TOKENIZER: json.dumps(tokenizer).encode(), TOKENIZER_CONFIG: json.dumps(settings).encode()}
