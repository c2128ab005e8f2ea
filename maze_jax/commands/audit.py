"""The `audit` verb."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from maze_jax.analysis.tables import table
from maze_jax.commands.check import describe_mismatches
from maze_jax.commands.output import show
from maze_jax.commands.process import start_jax
from maze_jax.errors import InputError
from maze_jax.formats.finding import find_files
from maze_jax.formats.opening import STANDARD_INPUT
from maze_jax.scoring.mismatches import Checker
from maze_jax.scoring.overlap import Fingerprint, fingerprints, overlap


def run(arguments: argparse.Namespace) -> int:
    train_files, valid_files = _files(arguments.train), _files(arguments.valid)
    if [*train_files, *valid_files].count(STANDARD_INPUT) > 1:
        raise InputError("standard input can be read only once")
    start_jax(arguments)
    train, valid = Checker(), Checker()
    counts = overlap(_fingerprints(train, train_files), _fingerprints(valid, valid_files))
    rows = [
        [f"Their {what} is in training", f"{counts[key]:,}", f"{counts[key] / counts['records']:.1%}"]
        for what, key in (("whole input", "shared_records"), ("map", "shared_maps"), ("layout", "shared_layouts"))
    ]
    sides = [
        ["Training", f"{train.records:,}", f"{counts['train_duplicates']:,}", f"{train.mismatches:,}"],
        ["Validation", f"{valid.records:,}", f"{counts['duplicates']:,}", f"{valid.mismatches:,}"],
    ]
    paragraphs = [
        table(["Files", "Records", "Duplicates", "Label errors"], sides),
        table(["Validation records", "Records", "Share"], rows),
        "\n".join(describe_mismatches(train) + describe_mismatches(valid)),
    ]
    errors = {"label_errors": valid.mismatches, "train_label_errors": train.mismatches}
    listed = {"first_label_errors": train.first_mismatches() + valid.first_mismatches()}
    show(arguments, counts | errors | listed, "\n\n".join(filter(None, paragraphs)))
    return 0


def _files(words: Sequence[str]) -> list[str]:
    """A name that exists is never split at its commas."""
    names = [name for word in words for name in ([word] if Path(word).expanduser().exists() else word.split(","))]
    return find_files(filter(None, names))


def _fingerprints(checker: Checker, files: Sequence[str]) -> Iterator[Fingerprint]:
    for stack in checker.read(files):
        yield from fingerprints(stack)
