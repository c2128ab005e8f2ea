"""What each action costs under one hypothesis, from the network's predictions alone.

The planner picks something to try: a cell and an action. That costs the steps to get there, and more if its predicted
gain is small. It costs less if it lies far from all else that is worth trying, since coming back would be dear.
Shapes: C cells of the canvas, A listed actions, H hypotheses.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import entr

from maze_jax.agents.explorer.belief import NO_NOTE
from maze_jax.agents.explorer.network import Prediction
from maze_jax.config.players import SearchConfig

_NEVER = 1e4  # Steps.
_FARTHEST = 20  # Steps. Anything farther is just as remote.


@functools.partial(jax.jit, static_argnums=0)
def action_costs(
    search: SearchConfig, table: Prediction, cell: jax.Array, ended_CA: jax.Array, stood_C: jax.Array
) -> jax.Array:
    """Returns the cost in steps of beginning with each action, as [A]. `stood_C` marks the cells that have notes."""
    cells_C = jnp.arange(len(ended_CA))
    tried_CA = ended_CA != NO_NOTE

    # A doubtful move counts as a longer one, and staying put is no move.
    length_CAC = jnp.minimum(1 - search.doubt_cost * jax.nn.log_softmax(table.next_cell), _NEVER)
    length_CAC = jnp.where(tried_CA[..., None], jnp.where(ended_CA[..., None] == cells_C, 1, _NEVER), length_CAC)
    length_CAC = jnp.where(cells_C[:, None, None] == cells_C, _NEVER, length_CAC)
    distance_CC = _all_shortest(length_CAC.min(1))

    # Trying the same thing again, with the same inventory, cannot find anything new.
    is_open_CA = ~tried_CA & (stood_C | (cells_C == cell))[:, None]
    log_gain_CA = jnp.where(is_open_CA, jax.nn.log_sigmoid(table.gain), -_NEVER)
    work_C = jax.nn.softmax(log_gain_CA, None).sum(1)
    remoteness_C = jnp.minimum(distance_CC, _FARTHEST).T @ work_C
    final_CA = -search.odds_cost * log_gain_CA + search.waste_cost * jax.nn.sigmoid(table.waste)
    final_CA += search.long_shot_cost * jax.nn.softplus(jnp.log(search.long_shot) - log_gain_CA)
    final_CA -= search.remoteness * remoteness_C[:, None]

    to_go_C = jnp.min(distance_CC + final_CA.min(1), 1)
    # What leaves the player where it is can be tried in passing.
    is_free_A = jax.nn.softmax(table.next_cell[cell])[:, cell] * jax.nn.sigmoid(-table.waste[cell])
    here_A = final_CA[cell] - search.stay_bonus * is_free_A
    return jnp.minimum(here_A, jnp.min(length_CAC[cell] + to_go_C, 1))


def information(sentences_HAS: np.ndarray, share_H: np.ndarray) -> np.ndarray:
    """Returns the nats that each action's sentence would tell about which hypothesis is true, as [A]."""
    mixed_AS = np.tensordot(share_H, sentences_HAS, 1)
    return entr(mixed_AS).sum(-1) - share_H @ entr(sentences_HAS).sum(-1)


def _all_shortest(length_CC: jax.Array) -> jax.Array:
    """Returns the distance from each cell to each other, by Floyd and Warshall's method."""

    def through(cell: jax.Array, distance_CC: jax.Array) -> jax.Array:
        return jnp.minimum(distance_CC, distance_CC[:, cell, None] + distance_CC[cell])

    return jax.lax.fori_loop(0, len(length_CC), through, jnp.where(jnp.eye(len(length_CC), dtype=bool), 0, length_CC))
