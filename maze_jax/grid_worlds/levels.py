"""Reading Sokoban levels as people save them: .txt, .xsb and .sok text, with or without run lengths, and .slc."""

import html
import itertools
import os
import re
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from maze_jax.errors import InputError, about
from maze_jax.grid_worlds.contract import MAX_SIDE
from maze_jax.grid_worlds.records import pad_rows, to_grid
from maze_jax.grid_worlds.sokoban import PLAYER, PLAYER_ON_GOAL, WALL, Sokoban
from maze_jax.io.opening import open_text
from maze_jax.io.storage import as_path

MAX_CHARACTERS = 32 << 20

# Other spellings of the floor, the player and a box, among them the no-break space of a level copied from a page.
_SPELLINGS = str.maketrans("-_\xa0pPbB", "   @+$*")
_ROWS = re.compile(r"(?:[0-9]{0,9}+[ #.$*@+|])++")
_NUMBERED_TITLE = re.compile(r"\s*#+\s*[0-9]+\.?")
_RUN = re.compile(r"([0-9]+)(.)")
_XML_ROW = re.compile(r"<L>([^<]*)</L>")
_COMMENT_BLOCK = re.compile(r"\s*comment(:\s*$|[-_ ]?end)", re.IGNORECASE)


def read_levels(path: str | os.PathLike[str]) -> list[np.ndarray]:
    """Returns the levels of a file as grids of `Sokoban.symbols`. Titles and comments are passed over."""
    text = read_text(path)
    with about(path):
        return parse_levels(text)


def read_text(path: str | os.PathLike[str]) -> str:
    with open_text(str(as_path("the file of levels", path))) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: the text is longer than {MAX_CHARACTERS:,} characters")
    return text


def parse_levels(text: str) -> list[np.ndarray]:
    """Returns the levels of a text."""
    levels = []
    for is_board, group in itertools.groupby(_lines(text), key=lambda line: line[1] is not None):
        lines = list(group)
        rows = [row for _, drawn in lines for row in drawn or ()]
        is_rule = len(rows) == 1 and set(rows[0]) <= set("# ")  # A line of # may stand between levels.
        if is_board and not is_rule:
            with about(f"the level at line {lines[0][0]}"):
                levels.append(_level(rows))
    if not levels:
        raise InputError("there is no Sokoban level, which is drawn with # for a wall, @ the player, $ a box, . a goal")
    return levels


def stack_levels(levels: Sequence[np.ndarray]) -> np.ndarray:
    """Returns levels as one array [N, H, W]. A smaller one gets walls below it and on its right."""
    shape = np.max([level.shape for level in levels], 0)
    paddings = [[(0, missing) for missing in shape - level.shape] for level in levels]
    return np.stack([np.pad(*pair, constant_values=WALL) for pair in zip(levels, paddings, strict=True)])


def _lines(text: str) -> Iterator[tuple[int, list[str] | None]]:
    """Yields each line's number, and the rows of a board that it holds, or None if it is other text."""
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
    is_xml = bool(_XML_ROW.search(text))
    # A .sok file may quote boards between `Comment:` and `Comment-End:`.
    comment_begins = None
    for index, line in enumerate(list(lines)):
        mark = _COMMENT_BLOCK.match(line)
        if mark and mark[1].startswith(":"):
            comment_begins = index
        elif mark and comment_begins is not None:
            lines[comment_begins:index] = [""] * (index - comment_begins)
            comment_begins = None
    for number, line in enumerate(lines, 1):
        parts = re.split("(?=</Level>)", line) if is_xml else [line]
        for part in parts:
            if part.startswith("</Level>"):
                yield number, None
            with about(f"line {number}"):
                rows = _rows("|".join(map(html.unescape, _XML_ROW.findall(part))) if is_xml else part)
            yield number, rows


def _rows(line: str) -> list[str] | None:
    written = line.partition(";")[0].rstrip()
    drawn = written.translate(_SPELLINGS).rstrip()
    if "#" not in drawn or _NUMBERED_TITLE.fullmatch(drawn):
        return None
    if not _ROWS.fullmatch(drawn):
        # Taking a row with a slip in it for a title would cut the level in two.
        is_walled = drawn.lstrip().startswith("#") and drawn.endswith("#")
        if is_walled and not re.search(r"[^\W\d_]{3}", written):
            odd = drawn.lstrip(" #.$*@+|0123456789")[:1]
            cause = "a tab, whose width is not known: use spaces" if "\t" in drawn else f"the unknown symbol {odd!r}"
            raise InputError(f"the row has {cause}")
        return None
    if sum(int(count) for count, _ in _RUN.findall(drawn)) > MAX_SIDE**2:
        raise InputError(f"the level is larger than the limit of {MAX_SIDE} cells a side")
    return _RUN.sub(lambda run: int(run[1]) * run[2], drawn).strip("|").split("|")


def _level(rows: list[str]) -> np.ndarray:
    text = textwrap.dedent("\n".join(row.rstrip() for row in rows))
    players, boxes, goals = (sum(map(text.count, symbols)) for symbols in ("@+", "$*", ".*+"))
    grid = to_grid(pad_rows(text.split("\n")), Sokoban.symbols)
    if players != 1:
        hint = "; is a blank line missing between levels?" if players else "; is it cut off, or split by other text?"
        raise InputError(f"it has {players} players (@ or +), but needs one{hint}")
    regions, _ = ndimage.label(np.pad(grid != WALL, 1, constant_values=True))
    if regions[1:-1, 1:-1][np.isin(grid, (PLAYER, PLAYER_ON_GOAL))] == regions[0, 0]:
        raise InputError("its walls do not enclose the player; is a row missing, blank or shifted?")
    if boxes != goals or not boxes:
        raise InputError(f"it has {boxes} boxes and {goals} goals, but needs as many of each, and at least one")
    return grid
