"""The shape of map text: its symbols, and its lines repaired or refused."""

import re
from collections.abc import Callable, Sequence

import msgspec

from maze_jax.errors import InputError

MAX_SIDE = 256
SYMBOLS = " KTEm^v<>123456789"  # Indexed by Tile.
PLAYER = "S"
UNSEEN = "?"
ALPHABET = SYMBOLS + PLAYER + "+-|" + UNSEEN
SPACE = ord(" ")

HAS_MAP = re.compile(r"\+(?:---|   )\+")

_SYMBOL = re.escape(SYMBOLS + PLAYER)
_WALL_LINE = re.compile(r"\+(?:(?:---|   )\+)+")
_CELL_LINE = re.compile(r"[| ](?: . [| ])+")
# Loose, so that a line with a slip in it is refused as part of the map, not dropped as text beside it.
_OF_A_MAP = re.compile(r"^\s*+(?:\||\+[- ]{2})|[-+| ]\|\s*+$|\+---|---\+|\+   \+")
_NOT_PRINTABLE = re.compile("[^ -~]")
FOREIGN_HINT = "; for another simulator's records, add --config.data.foreign (or, without a run, --foreign)"
_UNKNOWN_SYMBOL = re.compile(f"[^{_SYMBOL}]")


class MapFault(InputError):
    """A fault with its place: a `line` of the map, counted from 1, or the rows and columns of some `cells`."""

    def __init__(self, cause: str, *, line: int | None = None, cells: Sequence[tuple[int, int]] = ()) -> None:
        super().__init__(cause)
        self.line = line
        self.cells = cells


class MapText(msgspec.Struct, frozen=True):
    """Whole lines, each with a newline in front; and the board's rows and columns."""

    text: str
    size: tuple[int, int]

    @property
    def start(self) -> tuple[int, int]:
        line, column = divmod(self.text.find(PLAYER), 4 * self.size[1] + 2)
        return line // 2, column // 4


def align(text: str, *, foreign: bool = False) -> MapText:
    """Repairs indentation and line ends. A `foreign` map has our grid, and on it any printable ASCII."""
    lines = _aligned_lines(text, _check_foreign_line if foreign else _check_line)
    if foreign:
        _check_foreign_map(lines)
    return MapText("\n" + "\n".join(lines), (len(lines) // 2, len(lines[0]) // 4))


def cut_out(text: str) -> tuple[str, list[str]]:
    """Returns the map in a text, and the other lines, without tags and fences."""
    lines = re.split(r"\r\n?|\n", re.sub("</?MAP>", "\n", text.removeprefix("\ufeff")))
    map_lines = [number for number, line in enumerate(lines) if _OF_A_MAP.search(line)]
    if not map_lines:
        raise InputError(
            "there is no map: it should begin with a line such as +---+---+" if text.strip() else "the map is empty"
        )
    around = (line.strip() for line in lines[: map_lines[0]] + lines[map_lines[-1] + 1 :])
    drawn = "\n".join(lines[map_lines[0] : map_lines[-1] + 1])
    if text.count("<MAP>") > 1 or (
        drawn.count(PLAYER) > 1 and re.search(r"-\+[ \t]*+\n(?:[^|+\n]*+\n)*+[ \t]*+\+", drawn)
    ):
        raise InputError("the text holds more than one map, but one is needed")
    return drawn, [line for line in around if line and not line.startswith("```")]


def canonical_pattern(columns: int) -> str:
    """Returns a regular expression that matches a `MapText.text` of this width."""
    walls = r"\n\+" + r"(?:---|   )\+" * columns
    cells = r"\n[| ]" + f" [{_SYMBOL}] [| ]" * columns
    return f"{walls}(?:{cells}{walls}){{1,{MAX_SIDE}}}+"


def _aligned_lines(text: str, check_line: Callable[[int, str], None]) -> list[str]:
    if not text.strip():
        raise InputError("the map is empty")
    lines = [line.rstrip() for line in re.split(r"\r\n?|\n", text.strip(), maxsplit=2 * MAX_SIDE + 1)]
    margin = lines[-1][: len(lines[-1]) - len(lines[-1].lstrip())]
    lines = [line.removeprefix(margin) for line in lines]
    width = len(lines[0])
    if len(lines) > 2 * MAX_SIDE + 1 or width > 4 * MAX_SIDE + 1:
        raise InputError(f"the map is larger than the limit of {MAX_SIDE} cells a side")
    for number, line in enumerate(lines, 1):
        holds_walls = number % 2 == 1
        if line.startswith("+") != holds_walls:
            expected = "walls, starting with '+'" if holds_walls else "cells"
            raise MapFault(
                f"a line of the map is missing: its line {number} should be a line of {expected}", line=number
            )
        if len(line) > width or (holds_walls and len(line) < width):
            raise MapFault(f"the map is ragged: its line {number} has {len(line)} characters, not {width}", line=number)
        lines[number - 1] = line.ljust(width)
        check_line(number, lines[number - 1])
    if len(lines) % 2 == 0 or len(lines) < 3:
        raise MapFault("a line of the map is missing: it should end with its bottom wall", line=len(lines))
    return lines


def _check_line(number: int, line: str) -> None:
    if not (_WALL_LINE if number % 2 else _CELL_LINE).fullmatch(line):
        cause = f"line {number} of the map has a misplaced or unknown symbol: {line[:80]!r}{FOREIGN_HINT}"
        raise MapFault(cause, line=number)
    if number % 2:
        return
    unknown = _UNKNOWN_SYMBOL.search(line[2::4])
    if unknown:
        cell = number // 2 - 1, unknown.start()
        raise MapFault(f"unknown symbol {unknown[0]!r} in cell {cell}{FOREIGN_HINT}", line=number)


def _check_foreign_line(number: int, line: str) -> None:
    odd = _NOT_PRINTABLE.search(line)
    if odd:
        raise InputError(f"line {number} of the map has {odd[0]!r}, but a symbol must be printable ASCII")


def _check_foreign_map(lines: list[str]) -> None:
    if len(lines[0]) % 4 != 1 or len(lines[0]) < 5:
        raise InputError(f"the map's lines have {len(lines[0])} characters, but need four for each cell and one more")
    if "".join(lines).count(PLAYER) != 1 or not any(PLAYER in line[2::4] for line in lines[1::2]):
        raise InputError("the map must have one S (the player), in the middle of a cell")
