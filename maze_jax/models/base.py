"""What a world model must do."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from flax import nnx

from maze_jax.config.world import WorldConfig
from maze_jax.models.tokens import Example


class Score(NamedTuple):
    """For each answer of an example: its negative log-likelihood, the number of predictions that this sums over
    (zero for an unused answer), and whether greedy decoding gives it. `extra_loss` is added in training only.
    """

    nll: jax.Array
    weight: jax.Array
    correct: jax.Array
    extra_loss: jax.Array | float = 0.0


class Frames(NamedTuple):
    """A model's memory, at first and after each action.

    Attributes:
        values: [T + 1, H, W, D], where H by W are the memory's own places.
        cells: int32 [H, W, 2], the board's cell that each place lies on, or -1 in a memory without geometry.
    """

    values: jax.Array
    cells: jax.Array | np.ndarray


# From the number of a frame and its values [H, W, D] to the values that the model goes on with.
Edit = Callable[[jax.Array, jax.Array], jax.Array]


def unchanged(index: jax.Array, frame: jax.Array) -> jax.Array:
    """The `Edit` that edits nothing.

    Args:
        index: the number of actions taken.
        frame: the memory after them.
    """
    return frame


class WorldModel(nnx.Module):
    """A model of one example. The task maps it over the batch.

    A subclass may take keyword arguments after `config` and `rngs`: they are `config.model.options`.
    """

    reads_map_as_text = True  # If not, a MAP block takes no room in the model's context.

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        self.config = config

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        """Scores every answer in one pass.

        Args:
            example: the map, the actions and the answers.
            key: a random key, in training only.
        """
        raise NotImplementedError

    def decode(self, example: Example) -> jax.Array:
        """The tokens [N] of the answer to the last action.

        Args:
            example: of its answers, only those before the last may be read.
        """
        raise NotImplementedError

    def frames(self, example: Example) -> Frames | None:
        """The memory, for `probe`, `intervene` and `show`, if the model keeps one that each action rewrites.

        Args:
            example: the map, the actions and the answers.
        """
        return None

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array | None:
        """For each cell of `example.canvas`, the probability that the walk ends there, if the model has one.

        Args:
            example: the map, the actions and the answers.
            edit: to be applied to each frame before the model goes on from it.
        """
        return None

    def context_needed(self, opening: np.ndarray, steps: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """For each record, the tokens that must fit `config.model.context_length`.

        Args:
            opening: the bytes of each record's MAP or START block.
            steps: the bytes of its action and answer lines.
            actions: the number of its actions.
        """
        return 0 * steps

    def relative_memory(self, rows: int, columns: int, actions: int) -> float:
        """How many examples of 8 actions one example outweighs in scoring, which takes that many fewer at once.

        Args:
            rows: of the board.
            columns: of the board.
            actions: of the walk.
        """
        return actions / (2 if self.config.is_text else 8)
