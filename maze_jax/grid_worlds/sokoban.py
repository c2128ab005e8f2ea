"""Sokoban. A move into a box pushes it one cell, unless a wall or another box is behind it."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.cells import ACTION_WORDS, MOVES
from maze_jax.env.maze import cell_grid, only
from maze_jax.errors import InputError
from maze_jax.grid_worlds.base import GridWorld, symbol_at

# A thing on a goal has the symbol after its own.
FLOOR, GOAL, BOX, BOX_ON_GOAL, PLAYER, PLAYER_ON_GOAL, WALL = range(7)
_COLORS = {"#": "#4a4f59", ".": "#f6d5d0", "$": "#d9a441", "*": "#5aa469", "@": "#3b7dd8", "+": "#7a6bd6"}


class State(NamedTuple):
    """The board without the player, as uint8 [H, W], and the player's row and column."""

    board: jax.Array
    player: jax.Array


@dataclasses.dataclass(frozen=True)
class Sokoban(GridWorld):
    """Boxes and goals in a walled room. A drawn board shows every rule often, but need not be solvable.

    Attributes:
        rows, columns: the size of a drawn board, with its outer wall.
        boxes: the number of boxes, and of goals.
        walls: each board draws its share of inner walls between a quarter of this and this.
    """

    rows: int = 10
    columns: int = 10
    boxes: int = 4
    walls: float = 0.4

    symbols = " .$*@+#"
    actions = ACTION_WORDS
    layout = "#"
    colors = _COLORS

    def __post_init__(self) -> None:
        room = max(self.rows - 2, 0) * max(self.columns - 2, 0)
        if not 1 <= self.boxes < room:
            raise InputError(f"`boxes` is {self.boxes}, but must be at least 1 and below the room's {room} cells")
        if not 0 <= self.walls <= 1:
            raise InputError(f"`walls` is {self.walls}, but must be a share between 0 and 1")

    def reset(self, key: jax.Array) -> State:
        keys = jax.random.split(key, 5)
        shape = (self.rows, self.columns)
        inside = np.pad(np.ones((self.rows - 2, self.columns - 2), bool), 1)
        player = jax.random.randint(keys[0], (2,), 1, np.subtract(shape, 1))
        distance = jnp.abs(cell_grid(shape) - player).sum(-1)
        # A room without inner walls is one layout. If it were common, it would fill much of its split.
        crowding, wall_share = jax.random.uniform(keys[1], (2,), minval=np.array([0, 0.25]))

        def scatter(key: jax.Array, allowed: jax.Array | np.ndarray) -> jax.Array:
            # Some boards crowd things around the player, so that a short walk pushes boxes into boxes and onto goals.
            score = jax.random.gumbel(key, shape) - crowding * distance
            _, cells = jax.lax.top_k(jnp.where(allowed, score, -jnp.inf).ravel(), self.boxes)
            return jnp.zeros(inside.size, bool).at[cells].set(True).reshape(shape)

        boxes = scatter(keys[2], inside & (distance > 0))
        goals = scatter(keys[3], inside)
        free = ~boxes & ~goals & (distance > 0)
        walls = ~inside | (free & jax.random.bernoulli(keys[4], wall_share * self.walls, shape))
        return State(jnp.where(walls, WALL, BOX * boxes + GOAL * goals).astype(jnp.uint8), player)

    def step(self, state: State, action: jax.Array) -> State:
        move = jnp.asarray(MOVES)[action]
        ahead = state.player + move
        beyond = ahead + move
        met = symbol_at(state.board, ahead, WALL)
        pushes = _is_box(met) & (symbol_at(state.board, beyond, WALL) <= GOAL)
        shape = state.board.shape
        board = jnp.where(pushes & only(ahead, shape), state.board - BOX, state.board)
        board = jnp.where(pushes & only(beyond, shape), board + BOX, board)
        return State(board, jnp.where(pushes | (met <= GOAL), ahead, state.player))

    def render(self, state: State) -> jax.Array:
        return jnp.where(only(state.player, state.board.shape), state.board + PLAYER, state.board)

    def from_grid(self, grid: jax.Array) -> State:
        is_player = (grid == PLAYER) | (grid == PLAYER_ON_GOAL)
        player = jnp.stack(jnp.unravel_index(jnp.argmax(is_player), grid.shape))
        return State(jnp.where(is_player, grid - PLAYER, grid).astype(jnp.uint8), player)

    def won(self, state: State) -> jax.Array:
        return ~jnp.any(state.board == BOX)

    def policy(self, key: jax.Array, state: State) -> jax.Array:
        """Prefers pushes, and steps towards the nearest box. Blocked moves stay common enough to be learned."""
        ahead = state.player + MOVES
        met = symbol_at(state.board, ahead, WALL)
        has_room = symbol_at(state.board, ahead + MOVES, WALL) <= GOAL
        offsets = cell_grid(state.board.shape) - state.player
        distance = jnp.where(_is_box(state.board), jnp.abs(offsets).sum(-1), state.board.size)
        to_box = offsets.reshape(-1, 2)[jnp.argmin(distance)]
        nears_box = (MOVES * to_box).sum(-1) > 0
        weights = jnp.select([met == WALL, _is_box(met) & has_room, _is_box(met), nears_box], [0.4, 4.0, 1.0, 1.5], 1.0)
        return jax.random.categorical(key, jnp.log(weights))

    def is_event(self, state: State, next_state: State) -> jax.Array:
        """Returns whether the step pushed a box."""
        return _is_box(symbol_at(state.board, next_state.player, WALL))


def _is_box(symbol: jax.Array) -> jax.Array:
    return (symbol == BOX) | (symbol == BOX_ON_GOAL)
