"""The `check` verb."""

import argparse

from maze_jax.analysis.tables import printable
from maze_jax.commands.output import show
from maze_jax.commands.process import start_jax
from maze_jax.scoring.mismatches import Checker
from maze_jax.training.progress import progress_bar


def run(arguments: argparse.Namespace) -> int:
    start_jax(arguments)
    checker = Checker()
    with progress_bar(None, "record", delay=2) as bar:
        for stack in checker.read(arguments.files):
            bar.update(len(stack.maze.size))
    total = f"{checker.records:,} records, {checker.mismatches:,} mismatch{'es' * (checker.mismatches != 1)}"
    if checker.unanswered:
        total += f", {checker.unanswered:,} without a target to check"
    result = {
        "records": checker.records,
        "mismatches": checker.mismatches,
        "without_target": checker.unanswered,
        "first_mismatches": checker.first_mismatches(),
    }
    show(arguments, result, "\n".join([*describe_mismatches(checker), total]))
    return 1 if checker.mismatches else 0


def describe_mismatches(checker: Checker) -> list[str]:
    return [printable("{file}, line {line}: {problem}".format(**entry)) for entry in checker.first_mismatches()]
