"""AlphaMaze's records: a `Prompt` with a `Response`, a conversation, or both."""

import dataclasses
from collections.abc import Mapping

import jax
import numpy as np

from maze_jax.alphamaze.puzzles import Puzzle
from maze_jax.alphamaze.text.parse import has_cells, parse_puzzle, response_moves
from maze_jax.alphamaze.text.strings import THINK, THOUGHT
from maze_jax.errors import InputError, about
from maze_jax.io.reader import Fields, text_field

_CONVERSATIONS = ("conversations", "messages")
_ROLES = {"human": "user", "gpt": "assistant"}  # ShareGPT's names.
_SILENT_ROLES = ("system", "developer", "tool")


@dataclasses.dataclass(frozen=True, slots=True)
class PuzzleRecord:
    """A maze from a file, and the moves of its response if it has one.

    Beside a `Prompt`, a conversation may have other moves, `reply`, or else a `fault`.
    """

    puzzle: Puzzle
    moves: list[int] | None = None
    reply: list[int] | None = None
    fault: str = ""

    @property
    def is_answered(self) -> bool:
        return self.moves is not None

    @property
    def work(self) -> int:
        return self.puzzle.maze.sides.size + len(self.moves or ()) + len(self.reply or ())


def parse_puzzle_record(fields: Fields) -> PuzzleRecord:
    if "Prompt" not in fields and not _conversation_key(fields):
        raise InputError("this is not an AlphaMaze record: it has neither a 'Prompt' nor a 'conversations' key")
    key = _conversation_key(fields)
    moves = None if fields.get("Response") is None else response_moves(text_field(fields, "Response"))
    if key and fields.get("Prompt") is None:
        with about(repr(key)):
            prompt, reply = _answered(fields[key])
            puzzle = parse_puzzle(prompt)
    else:
        puzzle = parse_puzzle(text_field(fields, "Prompt"))
        try:
            prompt, reply = _answered(fields[key]) if key else (fields["Prompt"], None)
            if prompt != fields["Prompt"] and not jax.tree.all(
                jax.tree.map(np.array_equal, parse_puzzle(prompt), puzzle)
            ):
                raise InputError("its maze is not that of 'Prompt'")
        except InputError as error:
            return PuzzleRecord(puzzle, moves, fault=f"{key!r}: {error}")
    return PuzzleRecord(puzzle, reply) if moves in (None, reply) else PuzzleRecord(puzzle, moves, reply)


def written_reply(fields: Fields) -> str | None:
    """Returns a valid record's reply: the assistant's turn or, without one, the reasoning and the response."""
    key = _conversation_key(fields)
    if key:
        _, reply = _exchange(fields[key])
        if reply is not None:
            return reply
    if fields.get("Response") is None:
        return None
    thought = THINK + text_field(fields, "Cot_Response") + THOUGHT if fields.get("Cot_Response") else ""
    return thought + fields["Response"]


def _conversation_key(fields: Fields) -> str:
    return next((key for key in _CONVERSATIONS if fields.get(key)), "")


def _answered(conversation: object) -> tuple[str, list[int] | None]:
    prompt, reply = _exchange(conversation)
    return prompt, None if reply is None else response_moves(reply)


def _exchange(conversation: object) -> tuple[str, str | None]:
    """Returns the user's turn with the maze, and the assistant's last turn."""
    if not isinstance(conversation, list) or not all(isinstance(turn, Mapping) for turn in conversation):
        raise InputError("it must be a list of turns, each with a 'role' and a 'content'")
    said: dict[str, list[str]] = {"user": [], "assistant": []}
    for turn in conversation:
        role = str(turn.get("role", turn.get("from"))).strip().lower()
        text = turn.get("content", turn.get("value"))
        if not isinstance(text, str):
            raise InputError(f"the 'content' of the turn of {role[:20]!r} must be a string")
        role = _ROLES.get(role, role)
        if role in said:
            said[role].append(text)
        elif role not in _SILENT_ROLES:
            raise InputError(f"a turn has the role {role[:20]!r}, which is not user, assistant or system")
    prompts = list(filter(has_cells, said["user"]))
    if len(prompts) != 1:
        raise InputError(f"{len(prompts)} of the user's turns hold a maze, but one must")
    return prompts[0], said["assistant"][-1] if said["assistant"] else None
