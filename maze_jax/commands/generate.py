"""The `generate` verb."""

import argparse
import dataclasses
import sys

from etils import epath

from maze_jax.commands.output import show
from maze_jax.commands.process import start_jax
from maze_jax.config.families import MAX_ACTIONS, Family
from maze_jax.data.stream import GENERATOR_VERSION, Stream
from maze_jax.data.walks import to_fields
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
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
    maker = _world_maker(arguments)
    if arguments.shard_size:
        settings = {key: getattr(arguments, key) for key in ("task", "family", "horizon", "split", "seed", "policy")}
        settings["generator"] = GENERATOR_VERSION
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


def _world_maker(arguments: argparse.Namespace) -> RecordMaker:
    sets = []
    for family in map(Family.parse, arguments.family.split(",")):
        horizon = family.horizon or arguments.horizon or _DEFAULT_HORIZONS[arguments.task]
        if horizon > MAX_ACTIONS:
            raise InputError(f"--horizon is {horizon}, above the limit of {MAX_ACTIONS:,}")
        if arguments.task == "per_step" and horizon != 1:
            raise InputError("a per_step record has one action, so --horizon must be 1")
        sets.append(dataclasses.replace(family, horizon=horizon))
    stream, split = Stream(tuple(sets), arguments.task, arguments.policy), Split[arguments.split.upper()]
    return RecordMaker(
        make=lambda number: stream.numbered_walk(arguments.seed, split, number),
        to_fields=lambda walks: to_fields(walks, is_trace=arguments.task == "text"),
        chunk=stream.chunk,
    )
