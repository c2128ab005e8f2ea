"""Reading a maze from a prompt or a bare grid, and the moves from a reply."""

import functools
import re
from collections.abc import Mapping

import numpy as np

from maze_jax.aliases import Tree
from maze_jax.alphamaze.puzzles import Puzzle
from maze_jax.alphamaze.text import strings
from maze_jax.config.families import MAX_ACTIONS
from maze_jax.env.cells import ACTION_WORDS, MAX_PITS, MOVES, OPPOSITE, Side
from maze_jax.env.maze import Maze
from maze_jax.errors import InputError
from maze_jax.text.map_text import MAX_SIDE

_TOKEN = re.compile(r"<([^<>]{1,60})>")
_PADDING = re.compile(r"[\s|]")
_MARKERS = ("blank", "origin", "target")
_COORDINATE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_MOVE = re.compile(r"<\|({0})\||<({0})>".format("|".join(ACTION_WORDS)))  # The authors' judge forgives the last `>`.
_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE_END = re.compile(r"(?<!\.)[.!?][^\w.]{0,20}$")  # Not an ellipsis. Brackets or an emoji may follow.
_LIST_WORDS = {"and", "then", "next", "finally", "go", "move", "step", *ACTION_WORDS}
_SECOND_THOUGHTS = {"but", "wait", "hmm", "maybe", "check", "verify"}
_CLOSED = {name: closed for closed, name in strings.WALLS.items()} | {"up_down_left_right_wall": 15}
_STEPS = MOVES.tolist()
_OPPOSITE = OPPOSITE.tolist()
_OPEN, _WALL, _BORDER = map(int, (Side.OPEN, Side.WALL, Side.MONOLITH))

Cell = tuple[int, int]


def response_moves(response: str) -> list[int]:
    """Returns the moves of a reply from a file, which need not think."""
    answer = "" if is_cut_off(response) else answer_of(response, needs_thinking=False)
    moves = moves_in(_unspaced(answer))
    if len(moves) > MAX_ACTIONS:
        raise InputError(f"the response has {len(moves):,} moves, above the limit of {MAX_ACTIONS:,}")
    return moves


def is_cut_off(response: str) -> bool:
    """Returns whether a reply never leaves its reasoning.

    R1's template opens `<think>` in the prompt, so no tag need show that. A direct answer draws no grid and gives one
    list of moves. If it has words among the moves or after them, it ends with a whole sentence.
    """
    if "</think>" in response:
        return False
    text = _unspaced(response)
    if "<think>" in text or has_cells(text):
        return True
    # The text between the moves, and after the last. Other tokens, such as a chat's end of turn, do not count.
    gaps = [_TOKEN.sub("", gap) for gap in _MOVE.split(text)[3::3]]  # `split` also gives each move's two groups.
    if not _WORD.search("".join(gaps)):
        return False
    words_in_list = set(_WORD.findall(" ".join(gaps[:-1]).lower()))
    words_after = set(_WORD.findall(gaps[-1].lower()))
    is_finished = _SENTENCE_END.search(gaps[-1]) and not words_after & _SECOND_THOUGHTS
    return not (words_in_list <= _LIST_WORDS and is_finished)


def has_cells(text: str) -> bool:
    return any(_read_token(match[1])[1] for match in _TOKEN.finditer(text))


@functools.lru_cache(4096)  # A training file repeats a few dozen tokens millions of times.
def _read_token(inside: str) -> tuple[str, Cell | None]:
    """Returns a token's name and, if that is a coordinate, its cell."""
    name = _PADDING.sub("", inside).lower()
    coordinate = _COORDINATE.fullmatch(name)
    return name, (int(coordinate[1]), int(coordinate[2])) if coordinate else None


def _unspaced(text: str) -> str:
    """Removes the spaces inside move tokens, which some tokenizers put there."""
    return _TOKEN.sub(
        lambda token: "".join(token[0].split()) if _read_token(token[1])[0] in ACTION_WORDS else token[0], text
    )


def answer_of(completion: str, *, needs_thinking: bool = True) -> str:
    """Returns what follows the first `</think>`, up to a second.

    A reply that need not think, and does not, is all answer.
    """
    parts = completion.split("</think>")
    if len(parts) > 1:
        return parts[1].strip()
    return "" if needs_thinking or "<think>" in completion else completion.strip()


def moves_in(answer: str) -> list[int]:
    """Returns the move tokens, in either spelling. All other text is ignored."""
    return [ACTION_WORDS.index(with_bars or without) for with_bars, without in _MOVE.findall(answer)]


def parse_puzzle(text: str) -> Puzzle:
    """Returns a solvable `Puzzle` of NumPy arrays.

    Cells are found by their coordinates, so the layout of lines is free.
    """
    cells = _cells(text.rpartition(strings.BEFORE_GRID)[2])  # The instruction's examples look like cells.
    rows = max(row for row, _ in cells) + 1
    columns = max(column for _, column in cells) + 1
    missing = next((cell for cell in np.ndindex(rows, columns) if cell not in cells), None)
    if missing:
        raise InputError(f"cell {missing} is missing from this {rows}x{columns} maze")
    origin = _marked(cells, "origin")
    target = _marked(cells, "target")
    return make_puzzle({cell: walls for cell, (walls, _) in cells.items()}, origin, target)


def make_puzzle(closed: Mapping[Cell, int], origin: Cell, target: Cell) -> Puzzle:
    """Returns the puzzle with these closed sides for every cell of its board, as bits by `Action`."""
    rows, columns = (last + 1 for last in max(closed))
    sides = np.array([_sides(cell, closed) for cell in np.ndindex(rows, columns)], np.int8).reshape(rows, columns, 4)
    _check_solvable(closed, origin, target)
    arrays: list[Tree] = [np.array(pair, np.int32) for pair in ((rows, columns), origin, target)]
    board: list[Tree] = [sides, np.zeros((rows, columns), np.int8), *arrays[:2], np.zeros((MAX_PITS, 2), np.int16)]
    return Puzzle(Maze(*board), arrays[2])


def _cells(grid: str) -> dict[Cell, tuple[int, str]]:
    """Returns each cell's closed sides, as bits, and its marker.

    A token of another kind, such as a chat's, ends the grid.
    """
    found: dict[Cell, list[str]] = {}
    names: list[str] | None = None
    ending = ""
    for inside in _TOKEN.findall(grid):
        name, cell = _read_token(inside)
        if cell:
            if ending and cell in found:  # A reply draws the maze again.
                break
            if ending:
                raise InputError(f"{ending!r} stands before cell {cell}, but is no token of a maze")
            if max(cell) >= MAX_SIDE:
                raise InputError(f"cell {cell} is beyond the limit of {MAX_SIDE} cells a side")
            if cell in found:
                raise InputError(f"cell {cell} is given twice")
            names = found[cell] = []
        elif names is not None and len(names) == 2 and name not in _CLOSED and name not in _MARKERS:
            ending = ending or f"<{inside}>"
        elif names is not None and len(names) < 3 and not ending:
            names.append(name)
    if not found:
        raise InputError("there is no maze: it should have cells such as <|0-0|><|up_left_wall|><|blank|>")
    for cell, names in found.items():
        if names and names[0] not in _CLOSED:
            raise InputError(f"cell {cell} has {names[0]!r} where its walls should be, such as up_left_wall")
        if len(names) != 2:
            raise InputError(f"cell {cell} should have one wall token and then one marker")
        if names[1] not in _MARKERS:
            raise InputError(f"cell {cell} has the marker {names[1]!r}, which is not blank, origin or target")
    return {cell: (_CLOSED[walls], marker) for cell, (walls, marker) in found.items()}


def _marked(cells: Mapping[Cell, tuple[int, str]], marker: str) -> Cell:
    marked = [cell for cell, (_, cell_marker) in cells.items() if cell_marker == marker]
    if not marked:
        raise InputError(f"no cell is marked as the {marker}")
    if len(marked) > 1:
        raise InputError(f"cells {marked[0]} and {marked[1]} are both marked as the {marker}")
    return marked[0]


def _beyond(cell: Cell, side: int) -> Cell:
    return cell[0] + _STEPS[side][0], cell[1] + _STEPS[side][1]


def _is_closed(walls: int, side: int) -> int:
    return (walls >> side) & 1


def _sides(cell: Cell, closed: Mapping[Cell, int]) -> list[int]:
    sides = []
    for side, word in enumerate(ACTION_WORDS):
        is_closed = _is_closed(closed[cell], side)
        other = _beyond(cell, side)
        if other not in closed and not is_closed:
            raise InputError(f"cell {cell} has no {word} wall, but the border must be closed")
        if other in closed and is_closed != _is_closed(closed[other], _OPPOSITE[side]):
            raise InputError(f"cell {cell} and cell {other} disagree on the wall between them")
        barrier = _WALL if other in closed else _BORDER
        sides.append(barrier if is_closed else _OPEN)
    return sides


def _check_solvable(closed: Mapping[Cell, int], origin: Cell, target: Cell) -> None:
    seen = {origin}
    waiting = [origin]
    while waiting:
        cell = waiting.pop()
        fresh = {_beyond(cell, side) for side in range(4) if not _is_closed(closed[cell], side)} - seen
        seen |= fresh
        waiting += fresh
    if target not in seen:
        raise InputError(f"no way leads from the origin, cell {origin}, to the target, cell {target}")
