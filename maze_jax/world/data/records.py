"""Position records and text traces, in the released formats."""

import functools
import re
from collections.abc import Callable, Sequence

import msgspec

from maze_jax.config.families import MAX_ACTIONS
from maze_jax.env.cells import ACTION_WORDS
from maze_jax.errors import InputError
from maze_jax.io.reader import Fields, text_field
from maze_jax.text.bundles import is_bundle
from maze_jax.text.map_parser import parse_maps
from maze_jax.text.map_text import MAX_SIDE, PLAYER, UNSEEN, MapText, align, canonical_pattern
from maze_jax.text.sentences import ABSENT, parse_actions, sentence_number

# No action's initial occurs elsewhere in an ACT block, so `bytes.translate` alone turns those blocks into actions.
_INITIALS = "".join(word[0] for word in ACTION_WORDS).encode()
_ACTION_OF_INITIAL = bytes.maketrans(_INITIALS, bytes(range(4)))
_NO_INITIAL = bytes(set("".join(["\n</ACT>", *ACTION_WORDS]).encode()) - set(_INITIALS))
_OPENING_TAG = re.compile(r"\s*<(MAP|START|ACT|TXT|END)>")
# Possessive, or a long run of spaces would take quadratic time.
_CELL = r"\s*+\(?\s*+(-?[0-9]{1,9})\s*+,\s*+(-?[0-9]{1,9})\s*+\)?"
_POSITION = re.compile(rf"<POS>{_CELL}\s*+</POS>", re.IGNORECASE)
_START = re.compile(rf"board:\s*+([0-9]{{1,9}})\s*+x\s*+([0-9]{{1,9}})\s++start:{_CELL}", re.IGNORECASE)


class Record(msgspec.Struct, frozen=True):
    """A map, a walk and the answers that a file gives for it.

    A position record has `position`, unless its target is absent. A trace has `sentences`, a number for each
    action, and `ends_in_win` says whether its END block tells of a win. A trace may lack its map: `map` then shows
    only what the START block tells, as a blind model sees it.
    """

    map: MapText
    actions: bytes
    position: tuple[int, int] | None = None
    sentences: Sequence[int] | None = None
    ends_in_win: bool = False
    has_map: bool = True

    @property
    def is_trace(self) -> bool:
        return self.sentences is not None

    @property
    def is_answered(self) -> bool:
        """Whether it has answers that can be held to the rules."""
        if not self.has_map:
            return False
        return self.position is not None if self.sentences is None else ABSENT not in self.sentences

    @property
    def work(self) -> int:
        """A rough measure of the memory that the record takes."""
        return len(self.map.text) + len(self.actions)


def parse_record(fields: Fields, *, needs_map: bool = True) -> Record:
    """Returns the position record or the trace in a JSON object. Its map's meaning is checked later, in bulk."""
    if "trace" in fields:
        return _parse_trace(text_field(fields, "trace"), needs_map=needs_map)
    if "input" not in fields:
        raise _not_a_record(fields)
    text = text_field(fields, "input")
    drawn, actions = _parse_as_released(text) or _map_and_actions(text, align)
    return Record(drawn, actions, _target(fields))


def parse_foreign_record(fields: Fields) -> Record:
    """Returns a position record from another simulator, whose map may hold any printable symbol."""
    if "trace" in fields:
        raise InputError("this is a trace, but only position records may come from another simulator")
    if "input" not in fields:
        raise InputError(f"the record has no 'input' key; its keys are {str(list(fields))[:80]}")
    drawn, actions = _map_and_actions(text_field(fields, "input"), functools.partial(align, foreign=True))
    return Record(drawn, actions, _target(fields))


def _not_a_record(fields: Fields) -> InputError:
    if is_bundle(fields):
        return InputError(
            f"this is a file of the game engine ({fields['format']!r:.40}), not a record; `play` reads it"
        )
    if "Prompt" in fields or "conversations" in fields:
        hint = "; it looks like AlphaMaze's, which this task does not take"
    else:
        hint = f", nor AlphaMaze's 'Prompt'; its keys are {str(list(fields))[:80]}"
    return InputError(f"the record has neither an 'input' nor a 'trace' key{hint}")


def _parse_as_released(text: str) -> tuple[MapText, bytes] | None:
    """Returns the map and actions of an input that needs no repair, or None. One regex is far quicker than parsing."""
    # The map's first line follows `<MAP>` and a newline, and has four characters for each column.
    columns = text.find("\n", 6) // 4 - 1
    match = _released_pattern(columns).fullmatch(text) if 0 < columns <= MAX_SIDE else None
    if not match:
        return None
    drawn, blocks = match.groups()
    rows = len(drawn) // (8 * columns + 4)
    return MapText(drawn, (rows, columns)), blocks.encode().translate(_ACTION_OF_INITIAL, _NO_INITIAL)


def _target(fields: Fields) -> tuple[int, int] | None:
    return None if fields.get("target") in (None, "") else _position(text_field(fields, "target"))


def _map_and_rest(text: str, read_map: Callable[[str], MapText]) -> tuple[MapText, str]:
    head, closed, rest = text.partition("</MAP>")
    before, opened, drawn = head.partition("<MAP>")
    if not opened or before.strip():
        raise InputError("the record does not begin with a <MAP> block")
    if not closed:
        raise InputError("<MAP> is never closed")
    return read_map(drawn), rest


def _blocks(text: str) -> list[tuple[str, str]]:
    """Returns the tag and the body of each block in a text."""
    blocks: list[tuple[str, str]] = []
    at = 0
    end = len(text.rstrip())
    while at < end:
        opening = _OPENING_TAG.match(text, at)
        if not opening:
            raise InputError(f"expected a block such as <ACT>, but found {text[at:].strip()[:30]!r}")
        closing = text.find(f"</{opening[1]}>", opening.end())
        if closing < 0:
            raise InputError(f"<{opening[1]}> is never closed")
        if len(blocks) > 2 * MAX_ACTIONS + 1:
            raise InputError(f"the record has more actions than the limit of {MAX_ACTIONS:,}")
        blocks.append((opening[1], text[opening.end() : closing]))
        at = closing + len(opening[1]) + len("</>")
    return blocks


@functools.cache
def _released_pattern(columns: int) -> re.Pattern[str]:
    actions = f"(?:\n<ACT>(?:{'|'.join(ACTION_WORDS)})</ACT>){{1,{MAX_ACTIONS}}}+"
    return re.compile(f"<MAP>({canonical_pattern(columns)})\n</MAP>({actions})")


def _map_and_actions(text: str, read_map: Callable[[str], MapText]) -> tuple[MapText, bytes]:
    drawn, rest = _map_and_rest(text, read_map)
    blocks = _blocks(rest)
    for tag, _ in blocks:
        if tag != "ACT":
            raise InputError(f"a position record has only <ACT> blocks after its map, but this one has <{tag}>")
    return drawn, _actions(blocks)


def _actions(blocks: list[tuple[str, str]]) -> bytes:
    return parse_actions([body.strip() for tag, body in blocks if tag == "ACT"])


@functools.lru_cache(maxsize=64)
def _position(text: str) -> tuple[int, int]:
    match = _POSITION.fullmatch(text.strip())
    if not match:
        raise InputError(f"the target {text[:40]!r} is not a position such as <POS>(1, 2)</POS>")
    return int(match[1]), int(match[2])


def _unseen_map(start_block: str) -> MapText:
    """Returns the map that a blind model sees: the board's corners and the player, and nothing else."""
    told = _START.fullmatch(start_block.strip())
    if not told:
        raise InputError("the <START> block should have two lines, such as board: 3x4 and start: (1, 0)")
    rows, columns, row, column = map(int, told.groups())
    if max(rows, columns) > MAX_SIDE:
        raise InputError(f"the board is larger than the limit of {MAX_SIDE} cells a side")
    if not (0 <= row < rows and 0 <= column < columns):
        raise InputError(f"the start ({row}, {column}) is off the {rows}x{columns} board")
    walls = "+" + (3 * UNSEEN + "+") * columns
    lines = [walls, *[UNSEEN * len(walls), walls] * rows]
    lines[2 * row + 1] = (UNSEEN * (4 * column + 2) + PLAYER).ljust(len(walls), UNSEEN)
    return MapText("\n" + "\n".join(lines), (rows, columns))


def _map_and_blocks(text: str) -> tuple[MapText, list[tuple[str, str]]]:
    drawn, rest = _map_and_rest(text, align)
    blocks = _blocks(rest)
    if not blocks or blocks[0][0] != "START":
        raise InputError("a trace needs a <START> block after its map")
    start = _START.fullmatch(blocks[0][1].strip())
    if not start or [int(number) for number in start.groups()] != [*drawn.size, *drawn.start]:
        parse_maps([drawn])  # The fault may be the map's.
        raise InputError("the <START> block should say board: {}x{}, start: ({}, {})".format(*drawn.size, *drawn.start))
    return drawn, blocks


def _parse_trace(text: str, *, needs_map: bool) -> Record:
    has_map = "<MAP>" in text or not text.lstrip().startswith("<START>")
    if has_map:
        drawn, blocks = _map_and_blocks(text)
    elif needs_map:
        raise InputError(
            "the trace has no <MAP> block. Such traces are only for a blind model (data.context=start, without "
            "data.reveal_map) to train on, be scored on or answer"
        )
    else:
        blocks = _blocks(text)
        drawn = _unseen_map(blocks[0][1])
    last_tag, last_body = blocks[-1]
    steps = blocks[1:-1] if last_tag == "END" else blocks[1:]
    sentences: list[int] = []
    for (tag, body), (previous, _) in zip(steps, blocks, strict=False):
        if tag == "ACT":
            sentences.append(ABSENT)
        elif tag == "TXT" and previous == "ACT":
            sentences[-1] = sentence_number(body) if body.strip() else ABSENT
        else:
            raise InputError(f"<{tag}> cannot follow <{previous}> here: a trace has <ACT>, <TXT> pairs, then <END>")
    ends_in_win = last_tag == "END" and last_body.strip().lower() == "win"
    return Record(drawn, _actions(steps), sentences=sentences, ends_in_win=ends_in_win, has_map=has_map)
