"""The mazes of `maze_jax.env` as a grid world, with the same generator and the same rules.

A maze of R x C cells is a grid of (2R + 1) x (2C + 1): its cells have odd coordinates, and its walls lie between them.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax import env
from maze_jax.config.families import Family
from maze_jax.env.cells import ACTION_WORDS, MAX_PITS, Action, Side, Tile
from maze_jax.env.maze import best_cell, only
from maze_jax.env.splits import SPLIT_OF_BUCKET
from maze_jax.grid_worlds.base import GridWorld
from maze_jax.text.map_text import SYMBOLS as TILES

# The player's symbol tells which tile it stands on, so that the grid shows the whole state.
_PLAYER_ON = "SkteMUDLRabcdfghij"
PLAYER = len(TILES)
WALL, EXIT, USED_EXIT = range(2 * PLAYER, 2 * PLAYER + 3)
_COLORS = (
    {"#": "#4a4f59", "X": "#cdeec7", "W": "#5aa469"}
    | dict.fromkeys("KTE", "#fff2bf")
    | dict.fromkeys("m^v<>", "#c7e3fa")
    | dict.fromkeys("123456789", "#cccccc")
    | dict.fromkeys(_PLAYER_ON, "#d1495b")
)

# Where in the grid each side of every cell lies.
_SIDES = {
    Action.UP: np.s_[:-1:2, 1::2],
    Action.DOWN: np.s_[2::2, 1::2],
    Action.LEFT: np.s_[1::2, :-1:2],
    Action.RIGHT: np.s_[1::2, 2::2],
}

State = tuple[env.Maze, env.State]


@dataclasses.dataclass(frozen=True)
class MazeWorld(GridWorld):
    """A key, the treasure and the exit key vanish when they are taken. The exit `X` becomes `W` at the win.

    Attributes:
        rows, columns, mechanics: the parts of a family's name, as in `4x5-mixed`.
    """

    rows: int = 4
    columns: int = 5
    mechanics: str = "mixed"

    symbols = TILES + _PLAYER_ON + "#XW"
    actions = ACTION_WORDS
    layout = "#X" + TILES[Tile.MOUTH :]
    colors = _COLORS

    def __post_init__(self) -> None:
        Family.parse(self._family)

    @property
    def _family(self) -> str:
        return f"{self.rows}x{self.columns}-{self.mechanics}"

    def reset(self, key: jax.Array) -> State:
        maze_key, split_key = jax.random.split(key)
        # The generator wants one of its own splits. Drawing that too gives every maze of the family.
        maze = env.generate(maze_key, env.recipe_for(self._family), jax.random.choice(split_key, SPLIT_OF_BUCKET))
        return maze, env.initial_state(maze)

    def step(self, state: State, action: jax.Array) -> State:
        maze, player = state
        return maze, env.step(maze, player, action)[0]

    def render(self, state: State) -> jax.Array:
        maze, player = state
        taken = (
            ((maze.tiles == Tile.KEY) & player.has_key)
            | ((maze.tiles == Tile.CHEST) & player.has_treasure)
            | ((maze.tiles == Tile.EXIT_KEY) & player.has_exit_key)
        )
        cells = jnp.where(taken, int(Tile.EMPTY), maze.tiles) + PLAYER * only(player.position, maze.canvas)
        exit_symbol = jnp.where(player.won, USED_EXIT, EXIT)
        sides = jnp.select([maze.sides == Side.OPEN, maze.sides == Side.EXIT], [int(Tile.EMPTY), exit_symbol], WALL)
        rows, columns = maze.canvas
        grid = jnp.full((2 * rows + 1, 2 * columns + 1), WALL).at[1::2, 1::2].set(cells)
        for action, places in _SIDES.items():
            grid = grid.at[places].set(sides[..., action])
        return grid

    def from_grid(self, grid: jax.Array) -> State:
        cells = grid[1::2, 1::2]
        tiles = (cells % PLAYER).astype(jnp.int8)
        position = best_cell(cells >= PLAYER)
        shown = jnp.stack([grid[_SIDES[action]] for action in Action], -1)
        is_border = np.pad(np.zeros(np.subtract(grid.shape, 2), bool), 1, constant_values=True)
        on_border = np.stack([is_border[_SIDES[action]] for action in Action], -1)
        sides = jnp.select([shown >= EXIT, on_border, shown == WALL], [Side.EXIT, Side.MONOLITH, Side.WALL], Side.OPEN)
        is_pit = tiles == int(Tile.PIT) + np.arange(MAX_PITS)[:, None, None]
        pits = jax.vmap(best_cell)(is_pit)
        pits = jnp.where(is_pit.any((1, 2))[:, None], pits, pits[0])
        maze = env.Maze(sides.astype(jnp.int8), tiles, jnp.array(tiles.shape), position, pits.astype(jnp.int16))
        has_key, has_treasure, has_exit_key = (
            ~jnp.any(tiles == tile) for tile in (Tile.KEY, Tile.CHEST, Tile.EXIT_KEY)
        )
        return maze, env.State(position, has_key, has_treasure, has_exit_key, won=jnp.any(grid == USED_EXIT))

    def won(self, state: State) -> jax.Array:
        return state[1].won
