"""Position records and text traces, in the released formats."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from maze_jax.config.families import MAX_ACTIONS
from maze_jax.env.maze import Maze
from maze_jax.errors import InputError
from maze_jax.formats.maps import parse_map
from maze_jax.formats.sentences import ABSENT, ACTION_WORDS, SENTENCES, WIN_SENTENCE, sentence_number

_ACTIONS = {word: number for number, word in enumerate(ACTION_WORDS)}
_OPENING_TAG = re.compile(r"\s*<(MAP|START|ACT|TXT|END)>")
_CELL = r"\(?\s*(-?[0-9]{1,9})\s*,\s*(-?[0-9]{1,9})\s*\)?"
_POSITION = re.compile(rf"<POS>\s*{_CELL}\s*</POS>", re.IGNORECASE)
_START = re.compile(rf"board:\s*([0-9]{{1,9}})\s*x\s*([0-9]{{1,9}})\s+start:\s*{_CELL}", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    """A maze, a walk and the answers that a file gives for it.

    A position record has `position`, unless its target is absent. A trace has `sentences`, a number for each
    action, and `ends_in_win` says whether it has an END block.
    """

    maze: Maze
    actions: Sequence[int]
    position: tuple[int, int] | None = None
    sentences: Sequence[int] | None = None
    ends_in_win: bool = False

    @property
    def is_trace(self) -> bool:
        return self.sentences is not None

    @property
    def is_answered(self) -> bool:
        return self.position is not None if self.sentences is None else ABSENT not in self.sentences


def parse_record(fields: Mapping[str, Any]) -> Record:
    if "trace" in fields:
        return _parse_trace(text_field(fields, "trace"))
    if "input" not in fields:
        kind = "; it looks like AlphaMaze's, which this task does not take" * ("Prompt" in fields)
        raise InputError(f"the record has neither an 'input' nor a 'trace' key{kind}")
    maze, blocks = _map_and_blocks(text_field(fields, "input"))
    if stray := next((tag for tag, _ in blocks if tag != "ACT"), None):
        raise InputError(f"a position record has only <ACT> blocks after its map, but this one has <{stray}>")
    position = None if fields.get("target") in (None, "") else _position(text_field(fields, "target"))
    return Record(maze, _actions(blocks), position)


def position_text(position: Iterable[int]) -> str:
    return "<POS>({}, {})</POS>".format(*position)


def sentence_text(number: int) -> str:
    return f"<TXT>{SENTENCES[number]}</TXT>"


def action_text(action: int) -> str:
    return f"<ACT>{ACTION_WORDS[action]}</ACT>"


def position_fields(map_text: str, actions: Iterable[int], position: Iterable[int]) -> dict[str, str]:
    lines = ["<MAP>", map_text, "</MAP>", *map(action_text, actions)]
    return {"input": "\n".join(lines), "target": position_text(position)}


def trace_fields(
    map_text: str, size: Sequence[int], start: Sequence[int], actions: Sequence[int], sentences: Sequence[int]
) -> dict[str, str]:
    lines = ["<MAP>", map_text, "</MAP>"]
    lines += ["<START>", "board: {}x{}".format(*size), "start: ({}, {})".format(*start), "</START>"]
    for action, sentence in zip(actions, sentences, strict=True):
        lines += [action_text(action), sentence_text(sentence)]
    if sentences[-1] == WIN_SENTENCE:
        lines.append("<END>Win</END>")
    return {"trace": "\n".join(lines) + "\n"}


def text_field(fields: Mapping[str, Any], key: str) -> str:
    if not isinstance(fields[key], str):
        raise InputError(f"{key!r} must be a string, not {type(fields[key]).__name__}")
    return fields[key]


def _map_and_blocks(text: str) -> tuple[Maze, list[tuple[str, str]]]:
    blocks, at, end = [], 0, len(text.rstrip())
    while at < end:
        opening = _OPENING_TAG.match(text, at)
        if not opening:
            raise InputError(f"expected a block such as <MAP> or <ACT>, but found {text[at:].strip()[:30]!r}")
        closing = text.find(f"</{opening[1]}>", opening.end())
        if closing < 0:
            raise InputError(f"<{opening[1]}> is never closed")
        blocks.append((opening[1], text[opening.end() : closing]))
        at = closing + len(opening[1]) + 3
    if not blocks or blocks[0][0] != "MAP":
        raise InputError("the record does not begin with a <MAP> block")
    return parse_map(blocks[0][1]), blocks[1:]


def _actions(blocks: list[tuple[str, str]]) -> list[int]:
    return parse_actions([body.strip() for tag, body in blocks if tag == "ACT"])


def parse_actions(words: Sequence[str]) -> list[int]:
    if not 1 <= len(words) <= MAX_ACTIONS:
        raise InputError(f"the record has {len(words):,} actions, but must have 1 to {MAX_ACTIONS:,}")
    if (unknown := next((word for word in words if word.lower() not in _ACTIONS), None)) is not None:
        raise InputError(f"unknown action {unknown[:30]!r}; the actions are {', '.join(ACTION_WORDS)}")
    return [_ACTIONS[word.lower()] for word in words]


def _position(text: str) -> tuple[int, int]:
    match = _POSITION.fullmatch(text.strip())
    if not match:
        raise InputError(f"the target {text[:40]!r} is not a position such as <POS>(1, 2)</POS>")
    return int(match[1]), int(match[2])


def _parse_trace(text: str) -> Record:
    maze, blocks = _map_and_blocks(text)
    if not blocks or blocks[0][0] != "START":
        raise InputError("a trace needs a <START> block after its map")
    start = _START.fullmatch(blocks[0][1].strip())
    if not start or [int(number) for number in start.groups()] != [*maze.size, *maze.start]:
        raise InputError("the <START> block should say board: {}x{}, start: ({}, {})".format(*maze.size, *maze.start))
    ends = blocks[-1][0] == "END"
    steps = blocks[1 : len(blocks) - ends]
    sentences: list[int] = []
    for (tag, body), (previous, _) in zip(steps, blocks, strict=False):
        if tag == "ACT":
            sentences.append(ABSENT)
        elif tag == "TXT" and previous == "ACT":
            sentences[-1] = sentence_number(body) if body.strip() else ABSENT
        else:
            raise InputError(f"<{tag}> cannot follow <{previous}> here: a trace has <ACT>, <TXT> pairs, then <END>")
    return Record(maze, _actions(steps), sentences=sentences, ends_in_win=ends)
