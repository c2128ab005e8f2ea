"""A random maze of a family, made under `jit`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from maze_jax.env.arguments import check_key, check_single, check_type, in_32_bits
from maze_jax.env.cells import Side, Tile
from maze_jax.env.maze import Maze, best_cell, on_board, only
from maze_jax.env.paths import distances
from maze_jax.env.recipe import Recipe
from maze_jax.env.splits import Split, check_split, split_by_exit
from maze_jax.env.terrain import dig_pits, lay_rivers
from maze_jax.env.walls import build_walls
from maze_jax.env.winning import has_no_trap

_TOO_CLOSE = -100.0  # A log-weight that loses to any cell far enough away, and wins where there is none.


@in_32_bits
def generate(key: jax.Array, recipe: Recipe, split: Split | jax.Array = Split.TRAIN) -> Maze:
    """Returns a connected maze with one exit.

    Args:
        key: a JAX random key.
        recipe: from `recipe_for`.
        split: the `Split` that its layout belongs to.
    """
    check_key(key)
    check_type("the recipe", recipe, Recipe)
    check_single("the recipe", recipe.size, 1)
    check_split(split)
    recipe = jax.tree.map(jnp.asarray, recipe)
    if recipe.winnable is None:
        return _draw(key, recipe, split)
    return redraw_until(key, lambda key: _draw(key, recipe, split), lambda maze: ~recipe.winnable | has_no_trap(maze))


def redraw_until(key: jax.Array, draw: Callable[[jax.Array], Maze], suits: Callable[[Maze], jax.Array]) -> Maze:
    """Returns the first maze that suits. The caller must know that some do, or this never ends."""

    def again(carry: tuple[jax.Array, Maze, jax.Array]) -> tuple[jax.Array, Maze, jax.Array]:
        attempt, _, _ = carry
        maze = draw(jax.random.fold_in(key, attempt))
        return attempt + 1, maze, suits(maze)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(draw, key))
    _, maze, _ = jax.lax.while_loop(lambda carry: ~carry[2], again, (jnp.int32(0), blank, jnp.bool_(False)))
    return maze


def _draw(key: jax.Array, recipe: Recipe, split: Split | jax.Array) -> Maze:
    river_key, pit_key, count_key, wall_key, exit_key, object_key = jax.random.split(key, 6)
    tiles, pits = dig_pits(pit_key, recipe, lay_rivers(river_key, recipe))
    sides = build_walls(wall_key, tiles, recipe.size, jax.random.choice(count_key, recipe.walls))

    # The exit's place decides the split, so it is drawn among the places that give the wanted one.
    border = on_board(recipe.size, recipe.canvas)[..., None] & (sides == Side.MONOLITH)
    suitable = border & (split_by_exit(sides, tiles, recipe.size) == split)
    chosen = jax.random.randint(exit_key, (), 0, suitable.sum())
    is_exit = suitable & (jnp.cumsum(suitable).reshape(sides.shape) == chosen + 1)
    sides = jnp.where(is_exit, int(Side.EXIT), sides)

    tiles, start = _place_objects(object_key, recipe, sides, tiles, best_cell(is_exit.any(-1)))
    return Maze(sides=sides, tiles=tiles, size=recipe.size, start=start, pits=pits)


def _place_objects(
    key: jax.Array, recipe: Recipe, sides: jax.Array, tiles: jax.Array, exit_cell: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns the tiles with the key, the chest and any exit key, and the start."""
    # The best of log-weights plus Gumbel noise is a draw in proportion to the weights.
    noise = jax.random.gumbel(key, (4 * tiles.size,)).reshape(4, *tiles.shape)  # A CPU vectorises only a long axis.
    free = on_board(recipe.size, recipe.canvas) & (tiles == Tile.EMPTY)

    def draw(log_weight: jax.Array) -> jax.Array:
        nonlocal free
        cell = best_cell(jnp.where(free, log_weight, -jnp.inf))
        free &= ~only(cell, recipe.canvas)
        return cell

    def far_from(cell: jax.Array, leg: int) -> jax.Array:
        distance = distances(sides, cell)
        log_weight = recipe.spread[leg] * jnp.log(jnp.maximum(distance, 0.5))
        return log_weight + _TOO_CLOSE * (distance < recipe.apart[leg])

    start = draw(noise[0])
    key_cell = draw(noise[1] + far_from(start, 0))
    far_from_exit = far_from(exit_cell, 2)
    chest = draw(noise[2] + far_from(key_cell, 1) + far_from_exit)
    exit_key = draw(noise[3] + far_from_exit)
    tiles = jnp.where(only(key_cell, recipe.canvas), int(Tile.KEY), tiles)
    tiles = jnp.where(only(chest, recipe.canvas), int(Tile.CHEST), tiles)
    return jnp.where(recipe.exit_key & only(exit_key, recipe.canvas), int(Tile.EXIT_KEY), tiles), start
