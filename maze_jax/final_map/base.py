"""What a model of final maps must do. Shapes: H rows, W columns, S symbols, T actions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from maze_jax.config.final_map import FinalMapConfig
from maze_jax.grid_worlds import Walk

OUTSIDE = 255  # In a grid: a cell beyond the map, where maps of several sizes share one array.


class Vocabulary(NamedTuple):
    """What the indices in grids and in actions stand for."""

    symbols: str
    actions: tuple[str, ...]


class MapScore(NamedTuple):
    """The negative log-likelihood of a walk's maps, the number of cells in that sum, and whether all are likeliest."""

    nll: jax.Array
    cells: jax.Array
    correct: jax.Array


class FinalMapModel(nnx.Module):
    """A model of one walk. The task maps it over the batch.

    `canvas` is the size to which training pads its maps with `OUTSIDE`. Scoring gives each map in its own size.
    """

    def __init__(self, config: FinalMapConfig, vocabulary: Vocabulary, canvas: tuple[int, int], rngs: nnx.Rngs) -> None:
        self.symbol_count = len(vocabulary.symbols)
        self.action_count = len(vocabulary.actions)
        self.canvas = canvas

    def score(self, walk: Walk) -> MapScore:
        """Scores the walk's final map. Training minimises this."""
        raise NotImplementedError

    def predict(self, first_HW: jax.Array, actions_T: jax.Array, length: jax.Array) -> jax.Array:
        """Returns the grid after the first `length` actions."""
        raise NotImplementedError

    def check_fits(self, rows: int, columns: int, actions: int) -> None:
        """Raises an `InputError` if the model cannot take a walk of this size."""


def score_map(logits_HWS: jax.Array, target_HW: jax.Array) -> MapScore:
    """Scores the logits of each cell against a grid."""
    inside = target_HW != OUTSIDE
    nll = -jnp.sum(jax.nn.log_softmax(logits_HWS) * jax.nn.one_hot(target_HW, logits_HWS.shape[-1]))
    correct = jnp.all((logits_HWS.argmax(-1) == target_HW) | ~inside)
    return MapScore(nll, inside.sum(), correct)
