"""Random rivers and pits on an empty board."""

import jax
import jax.numpy as jnp

from maze_jax.env.cells import MAX_PITS, MOVES, Tile
from maze_jax.env.maze import best_cell, on_board, only
from maze_jax.env.recipe import Recipe

_DRY_CELLS = 3  # Room for the start, the key and the chest.


def lay_rivers(key: jax.Array, recipe: Recipe) -> jax.Array:
    """Returns tiles with rivers that never meet. One that runs out of room ends early, or is left out."""
    board = on_board(recipe.size, recipe.canvas)
    tiles = jnp.zeros(recipe.canvas, jnp.int8)
    if not recipe.max_rivers:
        return tiles
    source_key, turn_key, count_key, length_key = jax.random.split(key, 4)
    appeal = jax.random.uniform(source_key, recipe.canvas)
    turns = jax.random.uniform(turn_key, (recipe.max_rivers, recipe.max_arrows, 4))
    lengths = _between(length_key, recipe.arrows, (recipe.max_rivers,))
    lengths *= jnp.arange(recipe.max_rivers) < _between(count_key, recipe.rivers)

    reserved = _DRY_CELLS + recipe.exit_key + recipe.pits[1]

    def lay_one(tiles: jax.Array, river: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        length, turns = river
        dry = board & (tiles == Tile.EMPTY)
        length = jnp.minimum(length, dry.sum() - reserved - 1)
        cell = best_cell(appeal * dry)
        laid = tiles
        arrows = jnp.int32(0)
        for turn in turns:
            ahead = cell + MOVES
            free = jnp.all((ahead >= 0) & (ahead < recipe.size), -1) & (laid[*ahead.T] == Tile.EMPTY)
            flows = free.any() & (arrows < length)
            direction = jnp.argmax(jnp.where(free, turn, -1))
            laid = jnp.where(flows & only(cell, recipe.canvas), (Tile.RIVER + direction).astype(jnp.int8), laid)
            cell = jnp.where(flows, ahead[direction], cell)
            arrows += flows
        laid = jnp.where(only(cell, recipe.canvas), int(Tile.MOUTH), laid)
        return jnp.where(arrows >= jnp.maximum(recipe.arrows[0], 1), laid, tiles), None

    return jax.lax.scan(lay_one, tiles, (lengths, turns))[0]


def dig_pits(key: jax.Array, recipe: Recipe, tiles: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the tiles with pits added, and `Maze.pits`."""
    cells = jnp.zeros((MAX_PITS, 2), jnp.int16)
    if not recipe.max_pits:
        return tiles, cells
    place_key, count_key = jax.random.split(key)
    appeal = jax.random.uniform(place_key, recipe.canvas, minval=1, maxval=2) * on_board(recipe.size, recipe.canvas)
    count = _between(count_key, recipe.pits)
    for pit in range(recipe.max_pits):
        cell = best_cell(appeal * (tiles == Tile.EMPTY))
        tiles = jnp.where((pit < count) & only(cell, recipe.canvas), Tile.PIT + pit, tiles)
        cells = cells.at[pit].set(cell.astype(jnp.int16))
    return tiles, jnp.where(jnp.arange(MAX_PITS)[:, None] < count, cells, cells[0] * (count > 0))


def _between(key: jax.Array, bounds: jax.Array, shape: tuple[int, ...] = ()) -> jax.Array:
    return jax.random.randint(key, shape, bounds[0], bounds[1] + 1)
