"""The `generate` verb."""

import argparse
import sys
from typing import Any

import jax
from etils import epath

from maze_jax.commands.flags import refuse_flags, warn_of_flags
from maze_jax.commands.output import check_outside_runs, show
from maze_jax.commands.process import start_jax
from maze_jax.config.alphamaze import puzzle_board
from maze_jax.config.families import Family
from maze_jax.data.lines import record_lines
from maze_jax.data.problems import PROBLEMS_VERSION, Problems
from maze_jax.data.stream import GENERATOR_VERSION, Stream
from maze_jax.data.walks import Walk
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.formats.alphamaze.pieces import Pieces
from maze_jax.formats.maps import draw_map
from maze_jax.formats.shards import ShardedSet
from maze_jax.formats.storage import json_lines
from maze_jax.tasks.generation import RecordMaker, write_file, write_shards
from maze_jax.training.cores import use_each_core


def run(arguments: argparse.Namespace) -> int:
    out = epath.Path(arguments.out).expanduser()
    to_stream = arguments.out == "-"
    if arguments.gzip and not arguments.shard_size and out.suffix != ".gz":
        raise InputError("--gzip is for shards; to compress one file, end its name in .gz")
    if to_stream and (arguments.json or arguments.shard_size):
        raise InputError("--out=- writes the records to standard output, so it takes neither --json nor --shard_size")
    if to_stream:
        warn_of_flags(arguments, ("overwrite",), "with --out=-")
    else:
        check_outside_runs(out)
    start_jax(arguments)
    use_each_core()
    maker, settings = (_alphamaze_maker if arguments.task == "alphamaze" else _world_maker)(arguments)
    if arguments.shard_size:
        settings |= {key: getattr(arguments, key) for key in ("task", "family", "split", "seed")}
        shards = ShardedSet(out, arguments.count, arguments.shard_size, arguments.gzip, settings)
        write_shards(maker, shards, overwrite=arguments.overwrite)
    else:
        write_file(maker, sys.stdout.buffer if to_stream else out, arguments.count, overwrite=arguments.overwrite)
    if not to_stream:
        show(
            arguments,
            {"records": arguments.count, "out": str(out)},
            f"Wrote {arguments.count:,} records to {out}",
        )
    return 0


def _alphamaze_maker(arguments: argparse.Namespace) -> tuple[RecordMaker, dict[str, Any]]:
    refuse_flags(arguments, ("horizon", "policy"), "--task=alphamaze")
    board, split = puzzle_board(arguments.family), Split.named(arguments.split)
    settings = {"reply": arguments.reply or "step_by_step", "spelling": arguments.spelling or "bars"}
    stream = Problems(board, Pieces(board, settings["spelling"]), settings["reply"])
    maker = RecordMaker(
        make=lambda number: stream.numbered(arguments.seed, split, number),
        to_lines=lambda problems: json_lines(stream.to_fields(problems)),
        chunk=stream.chunk,
    )
    return maker, settings | {"generator": PROBLEMS_VERSION}


def _world_maker(arguments: argparse.Namespace) -> tuple[RecordMaker, dict[str, Any]]:
    refuse_flags(arguments, ("reply", "spelling"), f"--task={arguments.task}")
    if arguments.task == "per_step" and arguments.policy == "goal":
        warn_of_flags(arguments, ("policy",), "on per_step records, which have one random action")
    sets = [Family.parse(name).for_task(arguments.task, arguments.horizon) for name in arguments.family.split(",")]
    stream, split = Stream(tuple(sets), arguments.task, arguments.policy or "random"), Split.named(arguments.split)

    def make(number: jax.Array) -> tuple[Walk, jax.Array]:
        walk = stream.numbered_walk(arguments.seed, split, number)
        return walk, draw_map(walk.maze)

    maker = RecordMaker(make, lambda made: record_lines(*made, is_trace=arguments.task == "text"), stream.chunk)
    return maker, {"horizon": arguments.horizon, "policy": stream.policy, "generator": GENERATOR_VERSION}
