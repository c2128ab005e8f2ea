"""The `check` verb."""

import argparse
from collections.abc import Iterator, Mapping
from typing import Any

from maze_jax.analysis.tables import printable
from maze_jax.commands.output import show
from maze_jax.commands.process import start_jax
from maze_jax.formats.alphamaze.parse import is_puzzle_record, parse_puzzle_record
from maze_jax.formats.reader import Place, read
from maze_jax.formats.records import parse_record
from maze_jax.scoring.mismatches import AnyRecord, Replayer
from maze_jax.training.progress import progress_bar

_LISTED = 20


def run(arguments: argparse.Namespace) -> int:
    start_jax(arguments)
    records = unanswered = mismatches = 0

    def problems() -> Iterator[tuple[Place, str]]:
        nonlocal records, unanswered
        replayer = Replayer()
        with progress_bar(None, "record", delay=2) as bar:
            for place, record in read(arguments.files, _parse):
                records += 1
                unanswered += not record.is_answered
                bar.update()
                yield from replayer.add(place, record)
        yield from replayer.finish()

    listed: list[tuple[Place, str]] = []
    for problem in problems():
        mismatches += 1
        listed = sorted([*listed, problem])[:_LISTED]
    lines = [printable(f"{place}: {problem}") for place, problem in listed]
    lines.append(f"{records:,} records, {mismatches:,} mismatch{'es' * (mismatches != 1)}")
    if unanswered:
        lines[-1] += f", {unanswered:,} without a target to check"
    first = [{"file": place.file, "line": place.line, "problem": problem} for place, problem in listed]
    result = {
        "records": records,
        "mismatches": mismatches,
        "without_target": unanswered,
        "first_mismatches": first,
    }
    show(arguments, result, "\n".join(lines))
    return 1 if mismatches else 0


def _parse(fields: Mapping[str, Any]) -> AnyRecord:
    return parse_puzzle_record(fields) if is_puzzle_record(fields) else parse_record(fields)
