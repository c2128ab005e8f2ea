"""Thin ice. Ice melts when the skater leaves it, and water and walls stop the skater. Melting all the ice wins."""

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.grid_worlds import GridWorld, symbol_at

STONE, ICE, WATER, WALL, ON_STONE, ON_ICE = range(6)
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class ThinIce(GridWorld):
    symbols = ".o~#@&"
    actions = ("up", "down", "left", "right")
    layout = "#"

    def __init__(self, rows: int = 5, columns: int = 5) -> None:
        self.shape = (rows, columns)
        self.colors = {".": "tan", "o": "aliceblue", "~": "steelblue", "@": "crimson", "&": "crimson"}

    def reset(self, key: jax.Array) -> jax.Array:
        ground_key, skater_key = jax.random.split(key)
        grid = jax.random.choice(ground_key, 4, self.shape, p=jnp.array([0.25, 0.5, 0.1, 0.15]))
        row, column = jax.random.randint(skater_key, (2,), 0, jnp.array(self.shape))
        return grid.at[row, column].set(ON_ICE)

    def step(self, grid: jax.Array, action: jax.Array) -> jax.Array:
        here = jnp.argwhere(grid >= ON_STONE, size=1)[0]
        there = here + jnp.asarray(MOVES)[action]
        ahead = symbol_at(grid, there, outside=WALL)
        behind = jnp.where(grid[*here] == ON_ICE, WATER, STONE)
        moved = grid.at[*here].set(behind).at[*there].set(ahead + ON_STONE)
        return jnp.where(ahead <= ICE, moved, grid)

    def render(self, grid: jax.Array) -> jax.Array:
        return grid

    def from_grid(self, grid: jax.Array) -> jax.Array:
        return grid

    def won(self, grid: jax.Array) -> jax.Array:
        return ~jnp.any(grid == ICE)
