"""Games to learn from, played on the device by a walker that prefers what it has not tried.

The walker chooses from its notes alone. If it knew the maze, the network would learn to read walls from its choices.
Shapes: T steps, C cells of the canvas.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from maze_jax.agents.explorer import grid
from maze_jax.agents.explorer.belief import NO_NOTE
from maze_jax.agents.explorer.network import Note
from maze_jax.agents.telling import sentence_of
from maze_jax.env.cells import ALL_ACTIONS, BOMB, LOOK, MOVES, OPPOSITE
from maze_jax.env.maze import Maze
from maze_jax.env.rules import EventKind, State, initial_state
from maze_jax.env.variants import Rules

_UNTRIED = -1
_LOOK_RATE = 0.01
_NEVER = 1e6


class Walk(NamedTuple):
    """For each step: the state before it, its note and event, and whether the note says anything new."""

    states: State
    notes: Note
    kinds: jax.Array
    is_new: jax.Array


class _Walker(NamedTuple):
    state: State
    heard: jax.Array  # [C, actions], the last sentence of each.
    leads_to: jax.Array  # [C, 4], where each move is thought to end.
    cost: jax.Array  # [C], an estimate of the way to something untried. It is negative before the first visit.


def walk(key: jax.Array, maze: Maze, rules: Rules, steps: int) -> Walk:
    """Explores a maze by Korf's learning real-time A*. Each walk has its own tastes, so that the notes vary."""
    side = maze.canvas[0]
    taste_key, noise_key = jax.random.split(key)
    tastes = jax.random.uniform(taste_key, (3,))
    border_cost = 12 * tastes[0] ** 2
    revisit_cost = 24 * tastes[1] ** 2
    bomb_rate = 0.5 * tastes[2] ** 3

    def advance(walker: _Walker, noise: jax.Array) -> tuple[_Walker, Walk]:
        state = walker.state
        assert state.kit is not None
        cell = grid.cell_index(state.position, side)
        beyond = state.position + MOVES
        is_inner = jnp.all((beyond >= 0) & (beyond < maze.size), -1)
        neighbours = jnp.where(is_inner, grid.cell_index(beyond, side), cell)
        is_fresh = is_inner & (walker.cost[neighbours] < 0)

        leads_to = walker.leads_to[cell]
        untried_cost = jnp.where(is_fresh, 0, jnp.where(is_inner, revisit_cost, border_cost))
        known_cost = jnp.where(leads_to == cell, _NEVER, 1 + walker.cost[leads_to])
        costs = jnp.where(leads_to == _UNTRIED, untried_cost, known_cost)
        direction = jnp.argmin(costs + noise[:4])

        # Bombs go at sides that have hidden a cell so far, or now and then anywhere.
        is_promising = is_fresh & ((leads_to == cell) | (noise[5] < 0.2))
        bombs = (state.kit.grenades > 0) & (noise[4] < jnp.where(is_promising.any(), bomb_rate, 0.005))
        looks = (state.kit.charges > 0) & (noise[4] > 1 - _LOOK_RATE)
        action = jnp.where(bombs, BOMB + jnp.argmax(is_promising + noise[:4]), direction + LOOK * looks)

        after, event = rules(maze, state, action)
        next_cell = grid.cell_index(after.position, side)
        sentence = sentence_of(event)
        direction = action % 4
        moves = action < LOOK
        outcome = jnp.where(moves, next_cell, jnp.where(bombs, _UNTRIED, leads_to[direction]))
        table = walker.leads_to.at[cell, direction].set(outcome)
        # The way back from a neighbour is assumed to be open.
        way_back = next_cell, jnp.asarray(OPPOSITE)[direction]
        assumes = (next_cell != cell) & (next_cell == neighbours[direction]) & (table[way_back] == _UNTRIED)
        table = table.at[way_back].set(jnp.where(assumes, cell, table[way_back]))

        step = Walk(state, Note(cell, action, sentence, next_cell), event.kind, walker.heard[cell, action] != sentence)
        cost = walker.cost.at[cell].set(jnp.minimum(costs.min(), _NEVER / 2))
        return _Walker(after, walker.heard.at[cell, action].set(sentence), table, cost), step

    cells = side * side
    first = _Walker(
        state=initial_state(maze),
        heard=jnp.full((cells, len(ALL_ACTIONS)), NO_NOTE),
        leads_to=jnp.full((cells, 4), _UNTRIED),
        cost=jnp.full(cells, -0.01),
    )
    walked = jax.lax.scan(advance, first, jax.random.uniform(noise_key, (steps, 6)))[1]
    return walked._replace(is_new=walked.is_new & (walked.kinds != EventKind.GAME_OVER))
