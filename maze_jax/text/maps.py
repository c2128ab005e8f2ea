"""A `Maze` drawn as map text, on the device; and one map read back."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from absl import logging

from maze_jax.env.arguments import check_maze
from maze_jax.env.cells import Action, Side, Tile
from maze_jax.env.maze import Maze, only
from maze_jax.errors import InputError
from maze_jax.text.hidden_tiles import likeliest_tile, onward_arrows, with_hidden_tile
from maze_jax.text.map_parser import parse_maps
from maze_jax.text.map_text import PLAYER, SPACE, SYMBOLS, align, cut_out

_SYMBOL_BYTES = np.frombuffer(SYMBOLS.encode(), np.uint8)


def draw_map(maze: Maze) -> jax.Array:
    """Returns the map's characters as uint8 [2H+1, 4W+1], with spaces beyond the board."""
    height = maze.canvas[0]
    closed = (maze.sides == Side.WALL) | (maze.sides == Side.MONOLITH)
    above = jnp.concatenate([closed[:1, :, Action.UP], closed[:, :, Action.DOWN]], 0)
    beside = jnp.concatenate([closed[:, :1, Action.LEFT], closed[:, :, Action.RIGHT]], 1)
    symbols = jnp.asarray(_SYMBOL_BYTES)[maze.drawn_tiles()]
    for gear, symbol in ((maze.boat, "B"), (maze.grenades, "G")):
        if gear is not None:
            symbols = jnp.where(only(gear.cell, maze.canvas), ord(symbol), symbols)
    symbols = jnp.where(only(maze.start, maze.canvas), ord(PLAYER), symbols)

    # Each cell is two lines of four characters. A spare row and column supply the bottom and right walls.
    dash = jnp.pad(jnp.where(above, ord("-"), SPACE), ((0, 0), (0, 1)))
    wall_lines = jnp.stack([jnp.full_like(dash, ord("+")), dash, dash, dash], -1)
    bar = jnp.pad(jnp.where(beside, ord("|"), SPACE), ((0, 1), (0, 0)))
    gap = jnp.full_like(bar, SPACE)
    cell_lines = jnp.stack([bar, gap, jnp.pad(symbols, ((0, 1), (0, 1))), gap], -1)
    characters = jnp.stack([wall_lines, cell_lines], 1).reshape(2 * height + 2, -1)[:-1, :-3]
    return jnp.where(drawn_area(maze.size, characters.shape), characters, SPACE).astype(jnp.uint8)


def drawn_area(size: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Marks the characters that belong to a board of this size."""
    return (jnp.arange(shape[0])[:, None] <= 2 * size[0]) & (jnp.arange(shape[1]) <= 4 * size[1])


def characters_to_text(characters: np.ndarray, size: Sequence[int]) -> str:
    lines = np.full((2 * size[0] + 1, 4 * size[1] + 2), ord("\n"), np.uint8)
    lines[:, :-1] = characters[: lines.shape[0], : lines.shape[1] - 1]
    return lines.tobytes()[:-1].decode()


_draw_compiled = jax.jit(draw_map)


def render_map(maze: Maze) -> str:
    """Returns a maze as map text, without a final newline. A boat is drawn as B, and a pack of grenades as G.

    Args:
        maze: one maze.
    """
    check_maze(maze)
    return characters_to_text(np.asarray(_draw_compiled(maze)), np.asarray(maze.size).tolist())


def parse_map(text: str) -> Maze:
    """Returns a `Maze` of NumPy arrays.

    Args:
        text: a map. Indentation, stripped line ends and tags are repaired.
    """
    if not isinstance(text, str):
        raise InputError(f"parse_map takes the map's text, not a value of type {type(text).__name__}")
    drawn, around = cut_out(text)
    maze = jax.tree.map(lambda array: array[0], parse_maps([align(drawn)]))
    if around:
        logging.warning("The text around the map is not read: %.60r.", " ".join(around))
    arrows = onward_arrows(maze)
    if arrows:
        tile = likeliest_tile(arrows)
        maze = with_hidden_tile(maze, tile)
        others = " or ".join(SYMBOLS[other] for other in (Tile.MOUTH, *arrows) if other != tile)
        logging.warning(
            "The map has more than one reading: S is taken to hide %s, but may hide %s.", SYMBOLS[tile], others
        )
    return maze
