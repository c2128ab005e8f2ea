"""A run's language model with its vocabulary: how it is held, prompted and sampled."""

import functools
import json
from collections.abc import Callable

import jax
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.alphamaze.problems import Problems
from maze_jax.alphamaze.text.maze_tokens import END
from maze_jax.alphamaze.text.parse import answer_of, moves_in
from maze_jax.alphamaze.text.tokenizer import load_vocabulary
from maze_jax.alphamaze.text.vocabulary import MazeVocabulary
from maze_jax.config.alphamaze import AlphaMazeConfig
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.lm import weights as forms
from maze_jax.lm.decoder import PAD_ID, LanguageModel, Options
from maze_jax.lm.hub import GENERATION_CONFIG, Files, architecture_in, settings_in
from maze_jax.nn.spec import Parameters, compute_dtype, is_adapter
from maze_jax.training.objective import Weights

Board = tuple[int, int]
SAMPLE = 256  # Replies, to estimate how many are too long.
_LONGEST_KEY = "max_new_tokens"


class Policy:
    def __init__(self, config: AlphaMazeConfig, files: Files) -> None:
        model = config.model
        self.config = config
        self.architecture = architecture_in(files)
        if model.frozen_layers >= self.architecture.layers:
            raise InputError(
                f"config.model.frozen_layers is {model.frozen_layers}, "
                f"which leaves none of the model's {self.architecture.layers} to train"
            )
        self.vocabulary = load_vocabulary(files, config.data.spelling)
        scale = model.lora_alpha / model.lora_rank if model.lora_alpha and model.lora_rank else 1.0
        self.options = Options(compute_dtype(config), model.lora_rank, scale, model.base_bits, model.remat)
        self._longest_trained = settings_in(files, GENERATION_CONFIG).get(_LONGEST_KEY) or 0
        self.spec = forms.decoder_spec(self.architecture, self.options)

    def hold(self, plain: Parameters) -> Weights:
        """Returns plain weights as a run holds them: adapted, and divided into trainable and frozen ones."""
        adapted = forms.adapt(plain, self.options, self.config.seed)
        trainable = {name: array for name, array in adapted.items() if self.trains(name)}
        frozen = {name: array for name, array in adapted.items() if name not in trainable}
        return Weights(trainable, frozen)

    def trains(self, name: str) -> bool:
        """Returns whether a weight trains.

        Under LoRA only the adapters do and, if tokens were added, the tokens' rows. Nothing below the frozen
        layers trains, so that the gradient can stop above them.
        """
        model = self.config.model
        if model.frozen_layers and forms.depth_of(name) < model.frozen_layers:
            return False
        return not model.lora_rank or is_adapter(name) or (model.added_tokens and name in forms.TOKEN_ROWS)

    def model_weights(self, weights: Weights) -> Weights:
        """Returns the weights without the arrays that a run keeps beside the model's."""
        frozen = {name: array for name, array in weights.frozen.items() if name in self.spec.shapes}
        return Weights(weights.trainable, frozen)

    def plain(self, weights: Weights) -> Parameters:
        """Returns the weights with any adapters merged in. It is the inverse of `hold`."""
        held = weights.frozen | weights.trainable
        return forms.merge({name: held[name] for name in self.spec.shapes}, self.options)

    def bind(self, weights: Weights) -> LanguageModel:
        return self.spec.bind(weights.frozen | weights.trainable)

    def problems(self, board: Board, max_moves: int = 0, eval_tokens: int | None = None) -> Problems:
        """Returns the problems on a board, or refuses it. `eval_tokens` replaces `config.data.max_eval_tokens`."""
        maze_tokens = self.vocabulary.tokens_for(board)
        data = self.config.data
        if maze_tokens is None:
            raise InputError("a {}x{} maze has coordinates that this model's vocabulary lacks".format(*board))
        stream = Problems(board, maze_tokens, data.reply, data.reset_chance, max_moves)
        longest = max(self.reply_width(stream), eval_tokens or self.eval_width(stream))
        tokens = self.vocabulary.prompt_width(board) + longest
        if tokens > self.architecture.positions:
            raise InputError(
                f"the prompt of a {board[0]}x{board[1]} maze and config.data.max_reply_tokens or max_eval_tokens make "
                f"{tokens:,} tokens, more than the model's {self.architecture.positions:,}"
            )
        return stream

    def reply_width(self, stream: Problems) -> int:
        limit = self.config.data.max_reply_tokens
        if not isinstance(self.vocabulary, MazeVocabulary):
            return limit
        generated = self.vocabulary.reply_width(_max_tokens(stream), is_direct=stream.reply == "direct")
        return min(limit, max(generated, self._longest_trained))

    def eval_width(self, stream: Problems) -> int:
        return self.config.data.max_eval_tokens or self.reply_width(stream)

    def share_too_long(self, stream: Problems) -> float:
        """Returns the share of a sample of training replies that exceeds the limit."""
        width = self.reply_width(stream)
        if width < self.config.data.max_reply_tokens:
            return 0.0
        draw = jax.jit(jax.vmap(lambda number: stream.numbered(0, Split.TRAIN, number).reply))
        replies = np.asarray(self.vocabulary.replies(stream.board, draw(np.arange(SAMPLE)), width))
        return float(np.mean(np.all(replies == PAD_ID, 1)))

    def prompts(self, board: Board, grids: jax.Array) -> jax.Array:
        """Returns the prompts' tokens. Like `replies`, it may be called inside a compiled function."""
        return self._compiled(self.vocabulary.prompts, board, grids, self.vocabulary.prompt_width(board))

    def replies(self, stream: Problems, ids: jax.Array) -> jax.Array:
        return self._compiled(self.vocabulary.replies, stream.board, ids, self.reply_width(stream))

    def moves(self, completion: str) -> list[int]:
        return moves_in(answer_of(completion, needs_thinking=self.config.data.reply != "direct"))

    def _compiled(self, encode: Callable[..., Tree], board: Board, ids: jax.Array, width: int) -> jax.Array:
        if self.vocabulary.runs_on_device:
            return encode(board, ids, width)
        # A pretrained tokenizer runs only on the host.
        shape = jax.ShapeDtypeStruct((len(ids), width), np.int32)
        return jax.pure_callback(lambda rows: encode(board, rows, width), shape, ids, vmap_method="sequential")


def with_room_for(files: Files, reply_tokens: int) -> dict[str, bytes]:
    """Returns the model's files, noting that it has learned replies this long. Generated ones may be shorter."""
    settings = settings_in(files, GENERATION_CONFIG) or {"eos_token_id": END}
    settings[_LONGEST_KEY] = max(settings.get(_LONGEST_KEY) or 0, reply_tokens)
    return {**files, GENERATION_CONFIG: json.dumps(settings).encode()}


@functools.cache
def _max_tokens(stream: Problems) -> int:
    return len(jax.eval_shape(lambda: stream.draw(jax.random.key(0), Split.TRAIN)).reply)
