"""What a world model must do."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.config.schema import Config
from maze_jax.config.world import WorldConfig
from maze_jax.formats.tokens import Example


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
    cells: Any


# From the number of a frame and its values [H, W, D] to the values that the model goes on with.
Edit = Callable[[jax.Array, jax.Array], jax.Array]


def unchanged(index: jax.Array, frame: jax.Array) -> jax.Array:
    return frame


class WorldModel(nnx.Module):
    """A model of one example. The task maps it over the batch."""

    def __init__(self, config: WorldConfig, rngs: nnx.Rngs) -> None:
        self.config = config

    def score(self, example: Example, key: jax.Array | None = None) -> Score:
        """Scores every answer in one pass. `key` is given in training only."""
        raise NotImplementedError

    def decode(self, example: Example) -> jax.Array:
        """The tokens [N] of the answer to the last action. Only the answers before it may be read."""
        raise NotImplementedError

    def frames(self, example: Example) -> Frames | None:
        """The memory, for `probe`, `intervene` and `show`, if the model keeps one that each action rewrites."""
        return None

    def belief(self, example: Example, edit: Edit = unchanged) -> jax.Array | None:
        """For each cell of `example.canvas`, the probability that the walk ends there, if the model has one."""
        return None

    def context_needed(self, opening: Any, steps: Any, actions: Any) -> Any:
        """The tokens of context for a MAP or START block of `opening` bytes and `steps` bytes of action and answer
        lines. The arguments are NumPy arrays, with an entry for each record.
        """
        return 0 * steps


def compute_dtype(config: Config) -> jnp.dtype:
    """Parameters are float32 everywhere; products are bfloat16 on an accelerator."""
    if config.precision == "auto":
        return jnp.dtype("float32" if jax.default_backend() == "cpu" else "bfloat16")
    return jnp.dtype(config.precision)
