"""Mazes to train on, and their replies, from users' files."""

import collections
import dataclasses
import hashlib
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from absl import logging

from maze_jax.alphamaze.dataset import digest_of
from maze_jax.alphamaze.judge import Verdict, judge_all, stack_routes
from maze_jax.alphamaze.puzzles import Puzzle
from maze_jax.alphamaze.text.parse import answer_of, response_moves
from maze_jax.alphamaze.text.records import parse_puzzle_record, written_reply
from maze_jax.alphamaze.text.vocabulary import Vocabulary
from maze_jax.config.alphamaze import AlphaMazeConfig
from maze_jax.devices.progress import progress_bar
from maze_jax.errors import InputError
from maze_jax.io.reader import Fields, Place, read
from maze_jax.trees import join_rows, stack, take

_CHUNK = 512
_TROUBLES = {
    "unsolved": "replies do not solve their maze, and are trained on as written",
    "shortened": "replies have reasoning, which is left out because config.data.reply is direct",
    "unreasoned": "replies have no </think>, so a model that writes the like is judged to give no answer",
}


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """Puzzles and their replies.

    `longest_reply` counts tokens, the end included. It is 0 for a pretrained tokenizer, since counting would take
    hours.
    """

    puzzles: Puzzle
    packed_replies: Sequence[bytes]  # Step-by-step replies repeat the grid, so they shrink twentyfold.
    longest_reply: int
    digest: str

    def __len__(self) -> int:
        return len(self.puzzles.target)

    def replies(self, rows: Iterable[int]) -> list[str]:
        return [zlib.decompress(self.packed_replies[row]).decode() for row in rows]


class _Row(NamedTuple):
    puzzle: Puzzle
    reply: bytes = b""
    moves: Sequence[int] = ()
    tokens: int = 0
    trouble: str = ""


def load_training_set(config: AlphaMazeConfig, vocabulary: Vocabulary, *, with_replies: bool) -> TrainingSet:
    """Reads `data.train_files` a few records at a time, and warns of replies that will teach something else."""
    tables = []
    packed: list[bytes] = []
    longest = 0
    digest = hashlib.blake2b(digest_size=16)
    troubles: collections.Counter[str] = collections.Counter()
    first_places: dict[str, Place] = {}
    found = read(config.data.train_files, lambda fields: _row(fields, config, vocabulary if with_replies else None))
    with progress_bar(None, "record", delay=10) as bar:
        while chunk := list(itertools.islice(found, _CHUNK)):
            rows = [row for _, row in chunk]
            tables.append(stack([row.puzzle for row in rows]))
            if with_replies:
                packed += [zlib.compress(row.reply, 1) for row in rows]
                longest = max(longest, *(row.tokens for row in rows))
                digest.update(b"".join(len(row.reply).to_bytes(4) + row.reply for row in rows))
                for kind, row in _troubles(tables[-1], rows):
                    troubles[kind] += 1
                    first_places.setdefault(kind, chunk[row][0])
            bar.update(len(rows))
    if troubles["unreasoned"] == len(packed) > 0:
        raise InputError(
            f"no reply in config.data.train_files has reasoning, but config.data.reply is {config.data.reply}; "
            "set it to direct"
        )
    for kind, place in first_places.items():
        count = f"{troubles[kind]:,} of {len(packed):,}"
        logging.warning("In the training files, %s %s. The first is at %s.", count, _TROUBLES[kind], place)
    puzzles = join_rows(tables)
    digest.update(digest_of([puzzles]).encode())
    return TrainingSet(puzzles, packed, longest, digest.hexdigest())


def _row(fields: Fields, config: AlphaMazeConfig, vocabulary: Vocabulary | None) -> _Row:
    """Parses one training record. Without a vocabulary, only the maze is wanted."""
    record = parse_puzzle_record(fields)
    if record.fault:
        raise InputError(record.fault)
    board = record.puzzle.maze.canvas
    if board != config.board:
        raise InputError(
            f"the maze is {board[0]}x{board[1]}, but config.data.family is {config.data.family}: "
            "a run trains on that one size of board"
        )
    if vocabulary is None:
        return _Row(record.puzzle)
    reply = written_reply(fields)
    if reply is None:
        raise InputError("the record has no reply to train on: neither a 'Response' nor an assistant's turn")
    trouble = ""
    is_direct = config.data.reply == "direct"
    if is_direct and "</think>" in reply:
        reply = answer_of(reply)
        trouble = "shortened"
    elif not is_direct and "</think>" not in reply:
        trouble = "unreasoned"
    try:
        text = reply.encode()
    except UnicodeError:
        raise InputError("the reply has half of a surrogate pair, which is no character") from None
    tokens = len(vocabulary.encode([reply])[0]) + 1 if vocabulary.runs_on_device else 0
    return _Row(record.puzzle, text, response_moves(reply), tokens, trouble)


def _troubles(puzzles: Puzzle, rows: Sequence[_Row]) -> Iterator[tuple[str, int]]:
    filled = np.minimum(np.arange(_CHUNK), len(rows) - 1)  # So that the last chunk compiles nothing new.
    verdicts = np.asarray(judge_all(take(puzzles, filled), stack_routes([rows[row].moves for row in filled]))[0])
    yield from (("unsolved", row) for row in np.flatnonzero(verdicts[: len(rows)] != Verdict.SOLVED).tolist())
    yield from ((row.trouble, number) for number, row in enumerate(rows) if row.trouble)
