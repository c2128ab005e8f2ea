"""Writing generated records with every device and host. A record depends on its number alone."""

import contextlib
from collections.abc import Iterator
from typing import IO, Protocol

import jax
import numpy as np
from etils import epath
from tqdm import tqdm

from maze_jax.data.streams import NumberedStream
from maze_jax.devices import cluster, parallel
from maze_jax.devices.progress import progress_bar
from maze_jax.env.splits import Split
from maze_jax.errors import InputError
from maze_jax.io import locks
from maze_jax.io.shards import ShardedSet, checksum, write_records
from maze_jax.signals import stop_at_once
from maze_jax.trees import take


class LineMaker(Protocol):
    """Anything that makes numbered records."""

    def lines(self, numbers: range, bar: tqdm) -> Iterator[bytes]:
        """Yields those records as JSON Lines, and counts them on the bar. Later calls have higher numbers."""


class RecordMaker:
    """Makes a stream's records on all local devices, and turns them into lines."""

    def __init__(self, stream: NumberedStream, seed: int, split: Split) -> None:
        self._make = parallel.map_rows(lambda number: stream.for_writing(stream.numbered(seed, split, number)))
        self._to_lines = stream.json_lines
        self._chunk = stream.chunk * jax.local_device_count()

    def lines(self, numbers: range, bar: tqdm) -> Iterator[bytes]:
        def start(begin: int) -> object:
            return self._make(parallel.distribute((begin + np.arange(self._chunk)).astype(np.int32)))

        running = start(numbers.start)
        for begin in numbers[:: self._chunk]:
            arrays = jax.device_get(running)
            count = min(self._chunk, numbers.stop - begin)
            if begin + count < numbers.stop:
                running = start(begin + count)  # The devices work on while the host writes.
            yield self._to_lines(take(arrays, slice(count)))
            bar.update(count)


def write_file(maker: LineMaker, out: epath.Path | IO[bytes], count: int, *, overwrite: bool) -> None:
    if jax.process_count() > 1:
        raise InputError("several hosts cannot write one file; add --shard_size")
    with contextlib.ExitStack() as stack:
        if isinstance(out, epath.Path):
            if out.is_dir():
                raise InputError(f"{out} is a folder; name a file, or add --shard_size")
            stack.enter_context(locks.exclusive_file(out))
            if out.exists() and not overwrite:
                raise InputError(f"{out} exists; add --overwrite to replace it")
        stack.enter_context(stop_at_once("nothing was written; with --shard_size the work can be resumed"))
        lines = maker.lines(range(count), stack.enter_context(progress_bar(count, "record")))
        if isinstance(out, epath.Path):
            write_records(out, lines)
        else:
            out.writelines(lines)


def write_shards(maker: LineMaker, target: ShardedSet, *, overwrite: bool) -> None:
    """Writes a set of shards. The hosts take them in turn, and keep each one that is there already."""
    with contextlib.ExitStack() as stack:

        def claim() -> tuple[bool, list[str]]:
            stack.enter_context(locks.exclusive(target.folder))
            if overwrite and target.is_taken():
                return True, target.replacement().begin(overwrite=not target.replacement().is_begun())
            return False, target.begin(overwrite=overwrite)

        replaces, recorded = cluster.on_leader(claim)
        shards = target.replacement() if replaces else target
        stack.enter_context(stop_at_once("whole shards are kept; to resume, repeat the command"))
        hosts = jax.process_count()
        checksums = []
        host_shards = range(jax.process_index(), len(shards), hosts)
        bar = stack.enter_context(progress_bar(sum(len(shards.numbers(shard)) for shard in host_shards), "record"))
        for first in range(0, len(shards), hosts):
            shard = first + jax.process_index()
            digest = bytes(32)  # A host without a shard in this round still takes part in the exchange.
            if shard < len(shards):
                if shards.path(shard).exists():
                    bar.update(len(shards.numbers(shard)))
                else:
                    write_records(shards.path(shard), maker.lines(shards.numbers(shard), bar))
                digest = bytes.fromhex(checksum(shards.path(shard)))
            checksums += [bytes(row.tolist()).hex() for row in cluster.gather(*digest)]
        changed = [shard for shard, earlier in enumerate(recorded) if earlier != checksums[shard]]
        if changed:
            raise InputError(f"{shards.path(changed[0])} differs from the manifest; delete it, or add --overwrite")
        cluster.on_leader(lambda: (target.adopt if replaces else target.finish)(checksums[: len(shards)]))
