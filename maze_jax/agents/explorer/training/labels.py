"""What the true maze says of every cell and action, at one moment of a game. C counts the canvas's cells."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from maze_jax.agents.explorer import grid
from maze_jax.agents.telling import sentence_of
from maze_jax.env.cells import ALL_ACTIONS, BOMB
from maze_jax.env.maze import Maze
from maze_jax.env.paths import until_settled
from maze_jax.env.rules import Event, EventKind, State
from maze_jax.env.variants import Rules

_DISCOUNT = 0.9  # For each step over new ground between an action and the thing that it leads to.


class Labels(NamedTuple):
    """The truth for each field of a `Prediction`."""

    sentence: jax.Array
    next_cell: jax.Array
    gain: jax.Array
    waste: jax.Array


class Explored(NamedTuple):
    """Where the player has stood, and whether it has met the chest and the exit."""

    visited_C: jax.Array
    chest: jax.Array
    exit: jax.Array


def labels(
    maze: Maze, rules: Rules, state: State, explored: Explored, cells_Q: jax.Array, actions_QA: jax.Array
) -> Labels:
    """Labels some actions in some cells, each as [Q, A]."""
    assert state.kit is not None
    after, events = _try(maze, rules, state, cells_Q, actions_QA)
    assert after.kit is not None
    move_gain_C4, bomb_gain_C4 = _gains(maze, rules, state, explored)
    gain_CA = (
        jnp.zeros((len(move_gain_C4), len(ALL_ACTIONS))).at[:, :4].set(move_gain_C4).at[:, BOMB:].set(bomb_gain_C4)
    )
    gain = gain_CA[cells_Q[:, None], actions_QA]
    spends = after.kit.grenades < state.kit.grenades
    return Labels(sentence_of(events), grid.cell_index(after.position, maze.canvas[0]), gain, spends & (gain == 0))


def _try(maze: Maze, rules: Rules, state: State, cells_Q: jax.Array, actions_QA: jax.Array) -> tuple[State, Event]:
    """Steps as if the player stood in each cell, with its present inventory."""

    def from_cell(position: jax.Array, actions_A: jax.Array) -> tuple[State, Event]:
        return jax.vmap(lambda action: rules(maze, state.replace(position=position), action))(actions_A)

    return jax.vmap(from_cell)(jnp.asarray(grid.coordinates(maze.canvas[0]))[cells_Q], actions_QA)


def _gains(maze: Maze, rules: Rules, state: State, explored: Explored) -> tuple[jax.Array, jax.Array]:
    """Returns the gain of each move and of each bomb, as [C, 4]."""
    kit = state.kit
    assert kit is not None
    side = maze.canvas[0]
    cells_C = jnp.arange(side * side)
    moves_C4 = jnp.broadcast_to(jnp.arange(4), (len(cells_C), 4))
    after, events = _try(maze, rules, state, cells_C, moves_C4)
    assert after.kit is not None
    ends_C4 = grid.cell_index(after.position, side)
    needs_C4K = _needs(events.kind, explored)

    # A bomb gains where it opens the way to a need that no moves reach.
    without_walls = state.replace(kit=kit.replace(blown=~jnp.zeros_like(kit.blown)))
    through, through_events = _try(maze, rules, without_walls, cells_C, moves_C4)
    # Sets of needs are bit masks, so that one search finds all that can be reached from each cell.
    bits = 1 << jnp.arange(needs_C4K.shape[-1])
    met_C4 = needs_C4K @ bits
    met_through_C4 = _needs(through_events.kind, explored) @ bits
    reach_C = until_settled(lambda reach_C: _any_bit(met_C4 | reach_C[ends_C4]), jnp.zeros_like(cells_C))
    cut_off = ~reach_C[grid.cell_index(state.position, side)]
    opened_C4 = met_through_C4 | reach_C[grid.cell_index(through.position, side)]
    breaches_C4 = (events.kind == EventKind.WALL) & ((opened_C4 & cut_off) > 0)
    bombs_C4 = breaches_C4 & (kit.grenades > 0)
    restocks_C4 = (kit.grenades == 0) & (after.kit.grenades > 0) & breaches_C4.any()

    # Each need's value spreads back over the cells that the player has not stood in.
    direct_C4K = jnp.concatenate([needs_C4K, restocks_C4[..., None]], -1).astype(jnp.float32)
    in_cell_CK = direct_C4K.max(1).at[:, -1].max(bombs_C4.any(1))
    onward_C41 = _DISCOUNT * (~explored.visited_C[ends_C4] & (ends_C4 != cells_C[:, None]))[..., None]
    value_CK = until_settled(
        lambda value_CK: jnp.maximum(in_cell_CK, (onward_C41 * value_CK[ends_C4]).max(1)), in_cell_CK
    )
    gain_C4K = jnp.maximum(direct_C4K, onward_C41 * value_CK[ends_C4])
    return 1 - jnp.prod(1 - gain_C4K, -1), bombs_C4.astype(jnp.float32)


def _needs(kind: jax.Array, explored: Explored) -> jax.Array:
    """Marks, along a new last axis, which need an event meets. Finding the chest or the exit is a need too."""
    at_shut_exit = (kind == EventKind.NEEDS_TREASURE) | (kind == EventKind.NEEDS_EXIT_KEY)
    needs = [
        kind == EventKind.KEY,
        kind == EventKind.EXIT_KEY,
        kind == EventKind.BOAT,
        (kind == EventKind.CHEST_OPENED) | ((kind == EventKind.CHEST_LOCKED) & ~explored.chest),
        (kind == EventKind.WIN) | (at_shut_exit & ~explored.exit),
    ]
    return jnp.stack(needs, -1)


def _any_bit(bits_C4: jax.Array) -> jax.Array:
    return bits_C4[:, 0] | bits_C4[:, 1] | bits_C4[:, 2] | bits_C4[:, 3]
