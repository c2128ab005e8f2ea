"""What a world model must do, and two base classes that do most of it.

Shapes: H by W cells, T actions, A answers, N bytes of an answer, S sentences of the game.
"""

from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from maze_jax.config.models import ModelConfig
from maze_jax.config.world import WorldConfig
from maze_jax.env.maze import best_cell, on_board
from maze_jax.errors import InputError
from maze_jax.models.tokens import SENTENCE_TOKENS, Example, position_tokens
from maze_jax.text.sentences import SENTENCES

_OFF_BOARD_LOGIT = -1e30


class Score(NamedTuple):
    """How well a model does on one example.

    Attributes:
        nll: [A], each answer's negative log-likelihood.
        weight: [A], the number of predictions that `nll` sums over. It is zero for an unused answer.
        correct: [A], whether greedy decoding gives the answer.
        extra_loss: a scalar that is added to the loss in training only.
        metrics: scalars whose means the training log shows. Their names must be in the model's `metric_names`.
    """

    nll: jax.Array
    weight: jax.Array
    correct: jax.Array
    extra_loss: jax.Array | float = 0.0
    metrics: Mapping[str, jax.Array] | None = None


class Frames(NamedTuple):
    """A model's memory, at first and after each action.

    Attributes:
        values: [T + 1, H, W, D], where H by W are the memory's own places.
        cells: int32 [H, W, 2], the board's cell that each place lies on, or -1 in a memory without geometry.
    """

    values: jax.Array
    cells: jax.Array | np.ndarray


class MoveTable(NamedTuple):
    """Where a model thinks that each action leads. The cells of `example.canvas` are numbered row by row.

    Attributes:
        start: the number of the cell on which the walk begins.
        next_cell: int32 [H * W, 4], the cell that each action leads to from each cell.
    """

    start: jax.Array
    next_cell: jax.Array


# From the number of a frame and its values [H, W, D] to the values that the model goes on with.
Edit = Callable[[jax.Array, jax.Array], jax.Array]


def unchanged(index: jax.Array, frame: jax.Array) -> jax.Array:
    """Returns the frame as it is. This is the `Edit` that edits nothing.

    Args:
        index: the number of actions taken.
        frame: the memory after them.
    """
    return frame


class WorldModel(nnx.Module):
    """A model of one example. The task maps it over the batch.

    Attributes:
        config_class: the dataclass of the model's keys, into which `config.model` is converted.
        metric_names: the keys that `Score.metrics` may have. One that a score lacks is logged as null.
        reads_map_as_text: whether a MAP block takes room in the model's context.
        model_config: the same as `config.model`. A subclass narrows its type.
    """

    config_class: ClassVar[type[ModelConfig]] = ModelConfig
    metric_names: ClassVar[tuple[str, ...]] = ()
    reads_map_as_text = True

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.model_config = config.model

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        """Scores every answer in one pass.

        Args:
            example: the map, the actions and the answers.
            key: a random key, in training only.
        """
        raise NotImplementedError

    @property
    def trains_on_table(self) -> bool:
        """Whether training calls `score_with_table` in place of `score`."""
        return False

    def score_with_table(self, example: Example, key: jax.Array, next_cell: jax.Array) -> Score:
        """Scores as `score` does, with an extra loss on the maze's true moves.

        Args:
            example: the map, the actions and the answers.
            key: a random key.
            next_cell: int32 [H * W, 4], the cell that each action really leads to from each cell.
        """
        raise NotImplementedError

    def decode(self, example: Example) -> jax.Array:
        """Returns the tokens [N] of the answer to the last action.

        Args:
            example: of its answers, only those before the last may be read.
        """
        raise NotImplementedError

    def frames(self, example: Example) -> Frames | None:
        """Returns the memory, for `probe`, `intervene` and `show`, if the model keeps one that each action rewrites.

        Args:
            example: the map, the actions and the answers.
        """
        return None

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array | None:
        """Returns the probability that the walk ends on each cell of `example.canvas`, if the model has one.

        The sum may be below 1, where a model lets probability leave the board.

        Args:
            example: the map, the actions and the answers.
            edit: to be applied to each frame before the model goes on from it.
        """
        return None

    def move_table(self, example: Example) -> MoveTable | None:
        """Returns every move of the maze, if the model's answers follow such a table.

        `play` then plans from one pass, instead of asking the model about one walk after another.

        Args:
            example: only its map may be read.
        """
        return None

    def context_needed(self, opening: np.ndarray, steps: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Returns the number of tokens of each record that must fit `config.model.context_length`.

        Args:
            opening: the bytes of each record's MAP or START block.
            steps: the bytes of its action and answer lines.
            actions: the number of its actions.
        """
        return np.zeros_like(steps)

    def relative_memory(self, rows: int, columns: int, actions: int) -> float:
        """Returns the memory that scoring one example takes, relative to a walk of 8 actions on a small board.

        Scoring takes that many times fewer examples at once.

        Args:
            rows: of the board.
            columns: of the board.
            actions: of the walk.
        """
        return actions / (2 if self.config.is_text else 8)


class PointerModel(WorldModel):
    """A model for the position tasks that gives a logit for each cell. The loss and the answer follow from that."""

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        if config.is_text:
            raise InputError(f"config.model.name: {config.model.name} points at a cell, and cannot write sentences")
        super().__init__(config, rngs)

    def cell_logits(self, example: Example, key: jax.Array | None, edit: Edit) -> jax.Array:
        """Returns an array of shape `example.canvas`, with a logit for each cell where the walk may end.

        Args:
            example: the map and the actions. Its answer is hidden.
            key: a random key, in training only.
            edit: to be applied to each frame. Without frames, ignore it.
        """
        raise NotImplementedError

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        log_probs_HW = self._log_probabilities(example, key, unchanged)
        correct = jnp.all(best_cell(log_probs_HW) == example.position)
        nll = -log_probs_HW[*example.last_cell]
        return Score(nll[None], jnp.ones(1), correct[None])

    def decode(self, example: Example) -> jax.Array:
        log_probs_HW = self._log_probabilities(example, None, unchanged)
        return position_tokens(best_cell(log_probs_HW), example.canvas)

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array:
        return jnp.exp(self._log_probabilities(example, None, edit))

    def _log_probabilities(self, example: Example, key: jax.Array | None, edit: Edit) -> jax.Array:
        example.check_shapes()
        logits_HW = self.cell_logits(example.without_answers(), key, edit).astype(jnp.float32)
        if logits_HW.shape != example.canvas:  # This is the user's mistake, so it is no assertion.
            raise InputError(
                f"{self.config.model.name}: cell_logits gave shape {logits_HW.shape}, not {example.canvas}"
            )
        logits_HW = jnp.where(on_board(example.size, example.canvas), logits_HW, _OFF_BOARD_LOGIT)
        return jax.nn.log_softmax(logits_HW, (0, 1))


class SentenceModel(WorldModel):
    """A model for traces that gives a logit for each of the game's sentences. The loss and the text follow."""

    sentence_count = len(SENTENCES)

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        if not config.is_text:
            raise InputError(f"config.model.name: {config.model.name} chooses sentences, so it needs the text task")
        super().__init__(config, rngs)

    def sentence_logits(self, example: Example, earlier: jax.Array, key: jax.Array | None) -> jax.Array:
        """Returns an array [T, `sentence_count`]. Row t may depend on `earlier[: t + 1]`, and on no later entry.

        Args:
            example: the map and the actions. Its answers are hidden.
            earlier: int32 [T], for each action the number of the sentence before it; `sentence_count` for the first.
            key: a random key, in training only.
        """
        raise NotImplementedError

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        sentences_T, logits_TS = self._sentences_and_logits(example, key)
        # A padding action has the number `sentence_count`, which is not a label.
        nll_T = optax.softmax_cross_entropy_with_integer_labels(logits_TS, sentences_T % self.sentence_count)
        correct_T = example.active & (logits_TS.argmax(-1) == sentences_T)
        return Score(nll_T * example.active, example.active * 1.0, correct_T)

    def decode(self, example: Example) -> jax.Array:
        _, logits_TS = self._sentences_and_logits(example, None)
        return jnp.asarray(SENTENCE_TOKENS)[logits_TS[example.last_answer].argmax()]

    def _sentences_and_logits(self, example: Example, key: jax.Array | None) -> tuple[jax.Array, jax.Array]:
        """Returns the number of each true sentence, and the model's logits for it."""
        example.check_shapes()
        sentences_T = jnp.all(example.answers[:, None] == SENTENCE_TOKENS, -1).argmax(1)
        earlier_T = jnp.concatenate([jnp.full(1, self.sentence_count), sentences_T[:-1]])
        logits_TS = self.sentence_logits(example.without_answers(), earlier_T, key).astype(jnp.float32)
        expected = (len(sentences_T), self.sentence_count)
        if logits_TS.shape != expected:
            raise InputError(f"{self.config.model.name}: sentence_logits gave shape {logits_TS.shape}, not {expected}")
        return sentences_T, logits_TS
