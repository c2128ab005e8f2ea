"""Switches and doors. Stepping onto a switch opens every closed door of its colour, and closes every open one.

The rule is not local: a door may be anywhere on the board.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.cells import ACTION_WORDS, MOVES
from maze_jax.env.maze import only
from maze_jax.errors import InputError
from maze_jax.grid_worlds.base import GridWorld, symbol_at

# The player can stand on the first five, and then shows as that symbol plus `PLAYER`.
FLOOR, SWITCH_A, SWITCH_B, OPEN_A, OPEN_B, CLOSED_A, CLOSED_B, WALL, PLAYER = range(9)
_COLORS = {
    "#": "#4a4f59",
    "a": "#f0a35e",
    "-": "#fde7d2",
    "A": "#c2620f",
    "b": "#7cc48a",
    "=": "#dcf1e0",
    "B": "#2b7a3d",
} | dict.fromkeys("@pqPQ", "#3b7dd8")


class State(NamedTuple):
    """The board without the player, as uint8 [H, W], and the player's row and column."""

    board: jax.Array
    player: jax.Array


@dataclasses.dataclass(frozen=True)
class Switches(GridWorld):
    """A walled room with switches and doors of two colours. Walls and closed doors stop the player.

    Attributes:
        rows, columns: the size of a drawn board, with its outer wall.
        switches, doors: how many there are of each colour.
        walls: each board draws its share of inner walls between a quarter of this and this.
    """

    rows: int = 10
    columns: int = 10
    switches: int = 3
    doors: int = 4
    walls: float = 0.3

    symbols = " ab-=AB#@pqPQ"
    actions = ACTION_WORDS
    layout = "#"
    colors = _COLORS

    def __post_init__(self) -> None:
        room = max(self.rows - 2, 0) * max(self.columns - 2, 0)
        if min(self.switches, self.doors) < 1 or 2 * (self.switches + self.doors) >= room:
            raise InputError(f"each colour needs a switch and a door, and all must fit in the room's {room} cells")
        if not 0 <= self.walls <= 1:
            raise InputError(f"`walls` is {self.walls}, but must be a share between 0 and 1")

    def reset(self, key: jax.Array) -> State:
        share_key, wall_key, door_key, place_key = jax.random.split(key, 4)
        room = (self.rows - 2, self.columns - 2)
        walls = jax.random.bernoulli(wall_key, jax.random.uniform(share_key, minval=0.25) * self.walls, room)
        switches = np.repeat([SWITCH_A, SWITCH_B], self.switches)
        is_open = jax.random.bernoulli(door_key, shape=(2 * self.doors,))
        doors = jnp.where(is_open, OPEN_A, CLOSED_A) + np.repeat([0, 1], self.doors)
        things = jnp.concatenate([np.array([PLAYER]), switches, doors])
        _, cells = jax.lax.top_k(jax.random.uniform(place_key, (walls.size,)), len(things))
        inside = jnp.where(walls, WALL, FLOOR).ravel().at[cells].set(things).reshape(room)
        return self.from_grid(jnp.pad(inside, 1, constant_values=WALL))

    def step(self, state: State, action: jax.Array) -> State:
        ahead = state.player + jnp.asarray(MOVES)[action]
        met = symbol_at(state.board, ahead, WALL)
        board = state.board
        for switch, opened, closed in ((SWITCH_A, OPEN_A, CLOSED_A), (SWITCH_B, OPEN_B, CLOSED_B)):
            board = jnp.where((met == switch) & (state.board == opened), closed, board)
            board = jnp.where((met == switch) & (state.board == closed), opened, board)
        return State(board, jnp.where(met < CLOSED_A, ahead, state.player))

    def render(self, state: State) -> jax.Array:
        return jnp.where(only(state.player, state.board.shape), state.board + PLAYER, state.board)

    def from_grid(self, grid: jax.Array) -> State:
        is_player = grid >= PLAYER
        player = jnp.stack(jnp.unravel_index(jnp.argmax(is_player), grid.shape))
        return State(jnp.where(is_player, grid - PLAYER, grid).astype(jnp.uint8), player)

    def is_event(self, state: State, next_state: State) -> jax.Array:
        """Returns whether a door changed."""
        return jnp.any(state.board != next_state.board)
