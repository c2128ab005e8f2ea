"""Records whose answer is the final map, as text and as arrays. A map has one character for each cell.

{"input": "<MAP>\\n#@$ #\\n</MAP>\\n<ACT>right</ACT>", "target": "<MAP>\\n# @$#\\n</MAP>"}
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.config.families import MAX_ACTIONS
from maze_jax.errors import InputError
from maze_jax.grid_worlds.base import GridWorld
from maze_jax.grid_worlds.contract import MAX_SIDE
from maze_jax.grid_worlds.walks import Walk
from maze_jax.io.chunks import rows_by
from maze_jax.io.reader import Fields, Place, Source, read, text_field

Rows = tuple[str, ...]  # A map's lines, all of one length.

_ACTION = re.compile(r"<ACT>([^<>]*)</ACT>")


class Record(msgspec.Struct, frozen=True):
    """A first map, the names of some actions, and the final map unless the record has no target."""

    first: Rows
    actions: tuple[str, ...]
    final: Rows | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.first), len(self.first[0])

    @property
    def is_answered(self) -> bool:
        return self.final is not None

    @property
    def work(self) -> int:
        """Roughly the memory that it takes, by which a stream of records is cut into chunks."""
        return 2 * self.shape[0] * self.shape[1] + len(self.actions)

    def to_fields(self) -> dict[str, str]:
        """Returns the record's JSON object."""
        fields = {"input": map_text(self.first) + "".join(f"\n<ACT>{action}</ACT>" for action in self.actions)}
        if self.final is not None:
            fields["target"] = map_text(self.final)
        return fields


def map_text(rows: Sequence[str]) -> str:
    return "\n".join(["<MAP>", *rows, "</MAP>"])


def to_rows(grid_HW: np.ndarray, symbols: str) -> Rows:
    characters = np.array(list(symbols))[np.asarray(grid_HW)]
    return tuple(np.ascontiguousarray(characters).view(f"U{characters.shape[1]}")[:, 0].tolist())


def to_grid(rows: Sequence[str], symbols: str) -> np.ndarray:
    """Returns lines of one length as uint8 [H, W], and refuses a character that is not in `symbols`."""
    text = "".join(rows)
    unknown = set(text).difference(symbols)
    if unknown:
        at = min(map(text.index, unknown))
        row, column = divmod(at, len(rows[0]))
        hint = "" if rows[row][column:].strip() else "; is that row too short?"
        raise InputError(f"cell {row, column} has {text[at]!r}, but the symbols are {symbols!r}{hint}")
    indices = text.translate({ord(symbol): index for index, symbol in enumerate(symbols)})
    return np.frombuffer(indices.encode("latin-1"), np.uint8).reshape(len(rows), -1)


def to_actions(words: Iterable[str], actions: Sequence[str]) -> list[int]:
    """Returns the index of each word among the names of the actions, whatever its case."""
    indices = {name.lower(): index for index, name in enumerate(actions)}
    try:
        return [indices[word.lower()] for word in words]
    except KeyError as error:
        raise InputError(f"{error.args[0][:40]!r} is not an action: they are {', '.join(actions)}") from None


def to_records(walks: Walk, world: GridWorld) -> Iterator[Record]:
    """Yields a record for each walk of a stack."""
    names = np.array(world.actions)
    arrays = map(np.asarray, (walks.first, walks.actions, walks.length, walks.final))
    for first, actions, length, final in zip(*arrays, strict=True):
        words = tuple(names[actions[:length]].tolist())
        yield Record(to_rows(first, world.symbols), words, to_rows(final, world.symbols))


def read_records(sources: Iterable[Source]) -> Iterator[tuple[Place, Record]]:
    """Streams the records of files, globs and folders, or those of a list, each with its file and line."""
    return read(sources, parse_record)


def parse_record(fields: Fields) -> Record:
    if "input" not in fields:
        raise InputError(f"the record has no 'input' key; its keys are {str(list(fields))[:80]}")
    first, rest = parse_map(text_field(fields, "input"), "the input")
    stray = _ACTION.sub("", rest).strip()
    if stray:
        raise InputError(f"expected only blocks such as <ACT>up</ACT> after the map, but found {stray[:30]!r}")
    actions = tuple(word.strip().lower() for word in _ACTION.findall(rest))
    if not 1 <= len(actions) <= MAX_ACTIONS or "" in actions:
        raise InputError(f"the record must have 1 to {MAX_ACTIONS:,} <ACT> blocks, each with the name of an action")
    if fields.get("target") in (None, ""):
        return Record(first, actions)
    final, rest = parse_map(text_field(fields, "target"), "the target")
    if rest.strip():
        raise InputError(f"the target has {rest.strip()[:30]!r} after its map")
    if len(final) != len(first):
        raise InputError(f"the input's map has {len(first)} rows, but the target has {len(final)}")
    width = max(len(first[0]), len(final[0]))
    return Record(pad_rows(first, width), actions, pad_rows(final, width))


def parse_map(text: str, subject: str = "the text") -> tuple[Rows, str]:
    """Returns the rows of the <MAP> block that a text begins with, and the text after it."""
    head, closed, rest = text.partition("</MAP>")
    before, opened, drawn = head.partition("<MAP>")
    if not opened or before.strip():
        raise InputError(f"{subject} does not begin with a <MAP> block")
    if not closed:
        raise InputError(f"<MAP> is never closed in {subject}")
    # A space may be a symbol, so only the tags' own lines are dropped, and a row of spaces stays.
    rows = re.split(r"\r\n?|\n", drawn, maxsplit=MAX_SIDE + 2)
    if not rows[0].strip():
        del rows[0]
    if rows and not rows[-1].strip():
        del rows[-1]
    return pad_rows(rows), rest


def pad_rows(rows: Sequence[str], width: int = 0) -> Rows:
    """Gives back the spaces that an editor strips from the ends of lines."""
    width = max([width, *map(len, rows)])
    if not rows or not width:
        raise InputError("the map is empty")
    if max(len(rows), width) > MAX_SIDE:
        raise InputError(f"the map is larger than the limit of {MAX_SIDE} cells a side")
    for number, row in enumerate(rows):
        if not row.isprintable():
            odd = next(character for character in row if not character.isprintable())
            raise InputError(f"row {number} of the map has {odd!r}, but a symbol must be a printable character")
    return tuple(row.ljust(width) for row in rows)


def stack_records(
    records: Sequence[Record], symbols: str, actions: Sequence[str], places: Sequence[Place] | None = None
) -> list[tuple[Sequence[int], Walk]]:
    """Returns a stack of walks for each size of map and rough length of walk, with the indices of its records.

    Actions are padded to a power of two. `events` is zero, and without a target `final` is the first grid.
    A refusal names the record's entry in `places`.
    """
    arrays = []
    for index, record in enumerate(records):
        try:
            first = to_grid(record.first, symbols)
            final = first if record.final is None else to_grid(record.final, symbols)
            arrays.append((first, to_actions(record.actions, actions), final))
        except InputError as error:
            raise InputError(f"{places[index] if places else Place('', index + 1)}: {error}") from None
    stacks = []
    sizes = [(record.shape, 1 << (len(record.actions) - 1).bit_length()) for record in records]
    for (_, horizon), rows in rows_by(sizes).items():
        firsts, taken, finals = zip(*(arrays[row] for row in rows), strict=True)
        padded = np.array([each + [0] * (horizon - len(each)) for each in taken], np.int32)
        lengths = np.array(list(map(len, taken)), np.int32)
        fields: list[Tree] = [np.stack(firsts), padded, lengths, np.stack(finals), np.zeros_like(lengths)]
        stacks.append((rows, Walk(*fields)))
    return stacks
