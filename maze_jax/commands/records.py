"""The verbs that write and check files of records: `generate`, `suite`, `check` and `audit`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

import maze_jax
from maze_jax.commands.flags import MAX_SEED, given_options, warn_of_flags, whole
from maze_jax.commands.output import print_report
from maze_jax.commands.process import start_jax
from maze_jax.errors import InputError

_TASKS = ("seq", "per_step", "text", "final_map", "alphamaze", "bundle")


def generate_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--family", required=True, help="such as 3x4-rivers, stage:NAME, files:DIR, 5x5-dfs or sokoban; commas mix")
    add("--task", choices=_TASKS, help="default: seq, or final_map for a grid world")
    add("--horizon", type=whole(1), help="actions in a walk (default: seq 8, final_map 16, text at most 50)")
    add("--count", type=whole(1), required=True)
    add("--split", choices=["train", "valid", "test"], default="train")
    add("--seed", type=whole(0, MAX_SEED), default=0)
    add("--policy", choices=["random", "goal"], help="how walks choose their actions (default: random)")
    add("--reply", choices=["direct", "step_by_step", "reset"], help="AlphaMaze (default: step_by_step)")
    add("--spelling", choices=["bars", "blog"], help="AlphaMaze: <|up|>, the default, or <up>")
    add("--levels", metavar="FILE", help="a grid world: begin the walks from this file's boards")
    add("--out", required=True, metavar="PATH", help="a file (.gz to compress, - for standard output) or a folder")
    add("--shard_size", type=whole(1), metavar="N", help="write shards of N records and a manifest into --out")
    add("--gzip", action="store_true", help="compress the shards")
    add("--overwrite", action="store_true", help="replace what is there")


def generate(flags: Namespace) -> None:
    to_stream = flags.out == "-"
    if to_stream and (flags.json or flags.shard_size):
        raise InputError("--out=- writes the records to standard output, so it takes neither --json nor --shard_size")
    if to_stream:
        warn_of_flags(flags, ["overwrite"], "with --out=-")
    start_jax(flags)
    maze_jax.use_each_core()

    options = given_options(flags, "task", "horizon", "split", "seed", "policy", "reply", "spelling", "levels")
    options |= given_options(flags, "shard_size", "gzip", "overwrite")
    out = sys.stdout.buffer if to_stream else flags.out
    written = maze_jax.generate_records(out, flags.family, flags.count, **options)
    if not to_stream:
        print_report(flags, written)


def suite_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--task", choices=["seq", "text", "alphamaze"], default="seq")
    add("--out", required=True, metavar="DIR")
    add("--overwrite", action="store_true", help="replace files that are there")


def suite(flags: Namespace) -> None:
    start_jax(flags)
    print_report(flags, maze_jax.write_suite(flags.out, flags.task, overwrite=flags.overwrite))


def check_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="files, globs, folders, or - for standard input")
    add("--family", metavar="WORLD", help="the grid world of final-map records, such as sokoban")


def check(flags: Namespace) -> int:
    start_jax(flags)
    checked = maze_jax.check(flags.files, family=flags.family)
    print_report(flags, checked)
    return 1 if checked.mismatches else 0


def audit_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    for side in ("--train", "--valid"):
        add(side, nargs="+", action="extend", required=True, metavar="A,B", help="files, globs or folders")
    add("--foreign", action="store_true", help="the records are another simulator's, so leave their labels unchecked")
    add("--family", metavar="WORLD", help="the grid world of final-map records, such as sokoban")


def audit(flags: Namespace) -> None:
    start_jax(flags)
    train = _split_at_commas(flags.train)
    valid = _split_at_commas(flags.valid)
    print_report(flags, maze_jax.audit(train, valid, foreign=flags.foreign, family=flags.family))


def _split_at_commas(words: Sequence[str]) -> list[str]:
    """Returns the names in the words. A word that names an existing file is never split."""
    names = []
    for word in words:
        names += [word] if Path(word).expanduser().exists() else word.split(",")
    return [name for name in names if name]
