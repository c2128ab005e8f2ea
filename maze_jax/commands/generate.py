"""The `generate` verb."""

import argparse
import dataclasses
import sys
from typing import Any

from etils import epath

from maze_jax.commands.flags import refuse_flags
from maze_jax.commands.output import show
from maze_jax.commands.process import start_jax
from maze_jax.config.alphamaze import puzzle_board
from maze_jax.config.families import MAX_ACTIONS, Family
from maze_jax.data.problems import PROBLEMS_VERSION, Problems
from maze_jax.data.stream import GENERATOR_VERSION, Stream
from maze_jax.data.walks import to_fields
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.formats.alphamaze.pieces import Pieces
from maze_jax.formats.shards import ShardedSet
from maze_jax.tasks.generation import RecordMaker, write_file, write_shards

_DEFAULT_HORIZONS = {"seq": 8, "per_step": 1, "text": 50}


def run(arguments: argparse.Namespace) -> int:
    out = epath.Path(arguments.out).expanduser()
    to_stream = arguments.out == "-"
    if arguments.gzip and not arguments.shard_size and out.suffix != ".gz":
        raise InputError("--gzip is for shards; to compress one file, end its name in .gz")
    if to_stream and (arguments.json or arguments.shard_size):
        raise InputError("--out=- writes the records to standard output, so it takes neither --json nor --shard_size")
    start_jax(arguments)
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
    board, split = puzzle_board(arguments.family), Split[arguments.split.upper()]
    settings = {"reply": arguments.reply or "step_by_step", "spelling": arguments.spelling or "bars"}
    stream = Problems(board, Pieces(board, settings["spelling"]), settings["reply"])
    maker = RecordMaker(lambda number: stream.numbered(arguments.seed, split, number), stream.to_fields, stream.chunk)
    return maker, settings | {"generator": PROBLEMS_VERSION}


def _world_maker(arguments: argparse.Namespace) -> tuple[RecordMaker, dict[str, Any]]:
    refuse_flags(arguments, ("reply", "spelling"), f"--task={arguments.task}")
    sets = []
    for family in map(Family.parse, arguments.family.split(",")):
        horizon = family.horizon or arguments.horizon or _DEFAULT_HORIZONS[arguments.task]
        if horizon > MAX_ACTIONS:
            raise InputError(f"--horizon is {horizon}, above the limit of {MAX_ACTIONS:,}")
        if arguments.task == "per_step" and horizon != 1:
            raise InputError("a per_step record has one action, so --horizon must be 1")
        sets.append(dataclasses.replace(family, horizon=horizon))
    stream, split = Stream(tuple(sets), arguments.task, arguments.policy or "random"), Split[arguments.split.upper()]
    maker = RecordMaker(
        make=lambda number: stream.numbered_walk(arguments.seed, split, number),
        to_fields=lambda walks: to_fields(walks, is_trace=arguments.task == "text"),
        chunk=stream.chunk,
    )
    return maker, {"horizon": arguments.horizon, "policy": stream.policy, "generator": GENERATOR_VERSION}
