"""The fixed suite: test sets that are regenerated from a seed and held to checksums. No released version may change."""

import contextlib
import hashlib
from typing import Any, NamedTuple

import jax
import numpy as np

from maze_jax.config.alphamaze import MAZEBENCH_BOARD
from maze_jax.config.families import Family
from maze_jax.data.lines import record_lines
from maze_jax.data.problems import LEVELS, Problems, held_out_puzzles, level_of
from maze_jax.data.sources import generated_tables
from maze_jax.data.walks import take
from maze_jax.env.puzzles import solve
from maze_jax.env.splits import Split
from maze_jax.errors import RunError
from maze_jax.formats.alphamaze.pieces import Pieces
from maze_jax.formats.storage import json_lines

SUITE_VERSION = 1
RECORDS = 500
_SEED = 1_000_001
_WALKS = {
    "3x3-keys-4step": "in distribution",
    "4x4-keys-4step": "in distribution",
    "3x4-rivers-1step": "in distribution",
    "3x4-rivers-4step": "in distribution",
    "4x4-keys-32step": "longer walks",
    "3x4-rivers-32step": "longer walks",
    "8x8-keys-8step": "larger boards",
    "12x12-rivers-8step": "larger boards",
    "4x4-pits-4step": "other mechanics",
    "4x4-varied-4step": "other mechanics",
}
_PUZZLES = {"5x5-dfs": "in distribution", "5x5-dfs-longer": "longer walks", "7x7-dfs": "larger boards"}
# The SHA-256 of each kind's files, joined in order.
_CHECKSUMS = {
    "seq": "b52f91410630e3b5d035b079b0a78b928837360ac5c7a4f10ca481a459a8fa8a",
    "text": "5df1e7ca25599ece900dd44d548952036f61d295cedc9fd85ec3d28bd03ecff0",
    "alphamaze": "904ed3ed9203940384798b002997e8ba67039becfcf8886105dc1dcc8a79e452",
}


class SuiteSet(NamedTuple):
    """`records` is a `Table` of walks or a stack of puzzles, and `content` the same as a file."""

    name: str
    group: str
    records: Any
    content: bytes


def suite(kind: str) -> list[SuiteSet]:
    """The sets for `seq`, which serve `per_step` too, for `text` or for `alphamaze`."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(RuntimeError):  # An accelerator might round a random draw otherwise.
            stack.enter_context(jax.default_device(jax.local_devices(backend="cpu")[0]))
        sets = _puzzle_sets() if kind == "alphamaze" else _walk_sets(kind)
    if (found := hashlib.sha256(b"".join(each.content for each in sets)).hexdigest()) != _CHECKSUMS[kind]:
        raise RunError(
            f"suite {SUITE_VERSION} for {kind} came out with checksum {found}, not {_CHECKSUMS[kind]}: this JAX, or "
            "its random settings, draw other numbers. Install the versions in constraints.txt"
        )
    return sets


def _walk_sets(kind: str) -> list[SuiteSet]:
    tables = generated_tables(list(map(Family.parse, _WALKS)), kind, RECORDS, _SEED, Split.TEST)
    return [
        SuiteSet(name, group, table, record_lines(table.walks, is_trace=kind == "text"))
        for (name, group), table in zip(_WALKS.items(), tables, strict=True)
    ]


def _puzzle_sets() -> list[SuiteSet]:
    mazebench, many, larger = (
        held_out_puzzles(board, count, _SEED, Split.TEST, mazebench=shares)
        for board, count, shares in (
            (MAZEBENCH_BOARD, RECORDS, True),
            (MAZEBENCH_BOARD, 12 * RECORDS, False),
            ((7, 7), RECORDS, False),
        )
    )
    levels = level_of(jax.jit(jax.vmap(solve))(many).length)
    longer = take(many, np.flatnonzero(levels == LEVELS.index("longer"))[:RECORDS])
    sets = []
    for (name, group), puzzles in zip(_PUZZLES.items(), (mazebench, longer, larger), strict=True):
        stream = Problems(puzzles.maze.canvas, Pieces(puzzles.maze.canvas))
        sets.append(SuiteSet(name, group, puzzles, json_lines(stream.to_fields(stream.pose_all(puzzles)))))
    return sets
