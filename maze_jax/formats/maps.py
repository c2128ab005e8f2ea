"""Map text to `Maze` on the host, and `Maze` to map text on the device."""

import functools
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from maze_jax.env.maze import MAX_PITS, MOVES, Action, Maze, Side, Tile, only
from maze_jax.errors import InputError

MAX_SIDE = 256
SYMBOLS = " KTEm^v<>123456789"  # Indexed by Tile.
PLAYER = "S"
UNSEEN = "?"
ALPHABET = SYMBOLS + PLAYER + "+-|" + UNSEEN
SPACE = ord(" ")

_SYMBOL_BYTES = np.frombuffer(SYMBOLS.encode(), np.uint8)
_TILE_OF_BYTE = np.zeros(256, np.int8)
_TILE_OF_BYTE[_SYMBOL_BYTES] = np.arange(len(SYMBOLS))
_WALL_LINE = re.compile(r"\+(?:(?:---|   )\+)+")
_CELL_LINE = re.compile(r"[| ](?: . [| ])+")
_UNKNOWN_SYMBOL = re.compile(f"[^{re.escape(SYMBOLS + PLAYER)}]")
_STEPS = MOVES.tolist()

Cell = tuple[int, int]


def draw_map(maze: Maze) -> jax.Array:
    """The map's characters as uint8 [2H+1, 4W+1], with spaces beyond the board."""
    height = maze.canvas[0]
    closed = (maze.sides == Side.WALL) | (maze.sides == Side.MONOLITH)
    above = jnp.concatenate([closed[:1, :, Action.UP], closed[:, :, Action.DOWN]], 0)
    beside = jnp.concatenate([closed[:, :1, Action.LEFT], closed[:, :, Action.RIGHT]], 1)
    symbols = jnp.where(only(maze.start, maze.canvas), ord(PLAYER), jnp.asarray(_SYMBOL_BYTES)[maze.tiles])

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


def characters_to_text(characters: np.ndarray, size: Any) -> str:
    lines = np.full((2 * size[0] + 1, 4 * size[1] + 2), ord("\n"), np.uint8)
    lines[:, :-1] = characters[: lines.shape[0], : lines.shape[1] - 1]
    return lines.tobytes()[:-1].decode()


_draw_compiled = jax.jit(draw_map)


def render_map(maze: Maze) -> str:
    """One maze's map text, without a final newline."""
    return characters_to_text(np.asarray(_draw_compiled(maze)), np.asarray(maze.size))


@functools.lru_cache(maxsize=256)
def parse_map(text: str) -> Maze:
    """Reads map text into a `Maze` of read-only NumPy arrays. Indentation and stripped line ends are repaired."""
    lines = _aligned_lines(text)
    characters = np.frombuffer("".join(lines).encode(), np.uint8).reshape(len(lines), -1)
    symbols = "".join(line[2::4] for line in lines[1::2])
    sides, tiles = _sides(characters), _TILE_OF_BYTE[characters[1::2, 2::4]]
    _check_counts(symbols)
    start = divmod(symbols.index(PLAYER), tiles.shape[1])
    if tiles.max() >= Tile.MOUTH:
        tiles[start] = _tile_under_player(sides, tiles, start)
        _check_rivers(sides, tiles)
    arrays: list[Any] = [
        sides,
        tiles,
        np.array(tiles.shape, np.int32),
        np.array(start, np.int32),
        _pits(tiles),
    ]
    for array in arrays:
        array.flags.writeable = False  # The cache hands the same arrays to every caller.
    return Maze(*arrays)


def _aligned_lines(text: str) -> list[str]:
    lines = [line.rstrip() for line in re.split(r"\r\n?|\n", text)]
    filled = [number for number, line in enumerate(lines) if line]
    if not filled:
        raise InputError("the map is empty")
    lines = lines[filled[0] : filled[-1] + 1]
    margin = lines[-1][: len(lines[-1]) - len(lines[-1].lstrip())]
    lines = [lines[0].lstrip()] + [line.removeprefix(margin) for line in lines[1:]]
    width = len(lines[0])
    if len(lines) > 2 * MAX_SIDE + 1 or width > 4 * MAX_SIDE + 1:
        raise InputError(f"the map is larger than the limit of {MAX_SIDE} cells a side")
    for number, line in enumerate(lines, 1):
        holds_walls = number % 2 == 1
        if line.startswith("+") != holds_walls:
            expected = "walls, starting with '+'" if holds_walls else "cells"
            raise InputError(f"a line of the map is missing: its line {number} should be a line of {expected}")
        if len(line) > width or (holds_walls and len(line) < width):
            raise InputError(f"the map is ragged: its line {number} has {len(line)} characters, not {width}")
        line = lines[number - 1] = line.ljust(width)
        if not (_WALL_LINE if holds_walls else _CELL_LINE).fullmatch(line):
            raise InputError(f"line {number} of the map has a misplaced or unknown symbol: {line[:80]!r}")
        if not holds_walls and (unknown := _UNKNOWN_SYMBOL.search(line[2::4])):
            raise InputError(f"unknown symbol {unknown[0]!r} in cell ({number // 2 - 1}, {unknown.start()})")
    if len(lines) % 2 == 0 or len(lines) < 3:
        raise InputError("a line of the map is missing: it should end with its bottom wall")
    return lines


def _sides(characters: np.ndarray) -> np.ndarray:
    above = (characters[::2, 2::4] == SPACE).astype(np.int8) + np.int8(Side.WALL)
    beside = (characters[1::2, ::4] == SPACE).astype(np.int8) + np.int8(Side.WALL)
    for border in (above[:: len(above) - 1], beside[:, :: beside.shape[1] - 1]):
        border[:] = np.where(border == int(Side.OPEN), int(Side.EXIT), int(Side.MONOLITH))
    sides = np.stack([above[:-1], above[1:], beside[:, :-1], beside[:, 1:]], -1)
    if (exits := np.count_nonzero(sides == int(Side.EXIT))) > 1:
        raise InputError(f"the map has {exits} gaps in its outer wall, but a maze has one exit; is a line ragged?")
    return sides


def _check_counts(symbols: str) -> None:
    if PLAYER not in symbols:
        raise InputError("the map has no S (the player)")
    for symbol in "SKTE123456789":
        if (count := symbols.count(symbol)) > 1:
            raise InputError(f"the map has {'two' if count == 2 else count} {symbol}, but may have only one")


def _flows(tiles: np.ndarray) -> dict[Cell, tuple[int, Cell]]:
    """For each arrow, its direction and the cell it points at."""
    flows = {}
    for row, column in np.argwhere((tiles >= int(Tile.RIVER)) & (tiles < int(Tile.PIT))).tolist():
        direction = int(tiles[row, column]) - Tile.RIVER
        flows[row, column] = direction, (row + _STEPS[direction][0], column + _STEPS[direction][1])
    return flows


def _tile_under_player(sides: np.ndarray, tiles: np.ndarray, start: Cell) -> int:
    """S hides its cell. An arrow that points at it, or a gap in the pits' numbers, gives the cell away."""
    fed = {cell for _, cell in _flows(tiles).values()}
    if start in fed:
        for direction, (down, right) in enumerate(_STEPS):
            cell = start[0] + down, start[1] + right
            if sides[start][direction] == Side.OPEN and tiles[cell] == Tile.MOUTH and cell not in fed:
                return Tile.RIVER + direction
        return Tile.MOUTH
    pits = set(tiles[tiles >= int(Tile.PIT)].tolist())
    missing = set(range(Tile.PIT, max(*pits, Tile.PIT + 1) + 1)) - pits if pits else set()
    return missing.pop() if len(missing) == 1 else Tile.EMPTY


def _check_rivers(sides: np.ndarray, tiles: np.ndarray) -> None:
    flows = _flows(tiles)
    for cell, (direction, target) in flows.items():
        if sides[cell][direction] != Side.OPEN:
            problem = "through a wall" if sides[cell][direction] == Side.WALL else "off the board"
            raise InputError(f"the river at {cell} runs {problem}")
        if target not in flows and tiles[target] != Tile.MOUTH:
            raise InputError(f"the river at {cell} ends without a mouth")
    drains: set[Cell] = set()
    for cell in flows:
        course = set()
        while cell in flows and cell not in drains:
            if cell in course:
                raise InputError(f"the river at {cell} loops")
            course.add(cell)
            cell = flows[cell][1]
        drains |= course


def _pits(tiles: np.ndarray) -> np.ndarray:
    pits = np.zeros((MAX_PITS, 2), np.int16)
    if tiles.max() >= Tile.PIT:
        cells = np.argwhere(tiles >= int(Tile.PIT))
        numbers = tiles[*cells.T] - int(Tile.PIT)
        if len(cells) < 2 or numbers.max() >= len(cells):
            raise InputError("the pits must be two or more, numbered from 1 without a gap")
        pits[:] = cells[numbers.argmin()]
        pits[numbers] = cells
    return pits
