"""Placing values on devices, and mapping over them. A value is the same on all devices, or split by rows."""

from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from maze_jax.aliases import Tree
from maze_jax.errors import InputError
from maze_jax.trees import join_rows, take

T = TypeVar("T")
AXIS = "devices"


def replicate(tree: T) -> T:
    """Puts values on every local device. Across hosts, pmap retraces and cannot donate any other placement."""
    return jax.device_put(tree, local_sharding(split=False))


def distribute(tree: T) -> T:
    """Puts each entry of the first axis on its own local device."""
    return jax.device_put(tree, local_sharding(split=True))


def describe_devices() -> str:
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}"


def host_rows(batch_size: int) -> range:
    """This process's share of a global batch."""
    share = batch_size // jax.process_count()
    return range(jax.process_index() * share, (jax.process_index() + 1) * share)


def check_batch(batch_size: int, microbatches: int) -> None:
    unit = jax.device_count() * microbatches
    if batch_size % unit:
        nearest = [size for size in (batch_size // unit * unit, (batch_size // unit + 1) * unit) if size]
        parts = f"{jax.device_count()} devices" + (f" times {microbatches} microbatches" if microbatches > 1 else "")
        raise InputError(
            f"config.batch_size is {batch_size}, which {parts} do not divide; use {' or '.join(map(str, nearest))}"
        )


_gather = jax.pmap(lambda row: jax.lax.all_gather(row, AXIS), AXIS, out_axes=None)


def collect(distributed: jax.Array) -> np.ndarray:
    """The entries of all hosts' devices, in the order in which a compiled call gathers them."""
    return np.asarray(_gather(distributed) if jax.process_count() > 1 else distributed)


def map_rows(function: Callable[[Tree], Tree]) -> Callable[[Tree], Tree]:
    """Compiles a function of one row for a distributed table. The devices never wait for each other."""
    rows = local_sharding(split=True)
    return jax.jit(
        jax.shard_map(jax.vmap(function), mesh=rows.mesh, in_specs=rows.spec, out_specs=rows.spec, check_vma=False)
    )


class RowMap:
    """Applies `function(shared, rows)` to a table, spread over all devices of all hosts.

    Every host passes the same table and gets the whole result, with each row once.
    """

    def __init__(self, function: Callable[[Tree, Tree], Tree]) -> None:
        def gathered(shared: Tree, rows: Tree) -> Tree:
            return jax.lax.all_gather(function(shared, rows), AXIS, tiled=True)

        self._call = jax.pmap(gathered, AXIS, in_axes=(None, 0), out_axes=None)

    def __call__(
        self, shared: Tree, table: Tree, rows_per_device: int, progress: Callable[[int], object] | None = None
    ) -> Tree:
        count = len(jax.tree.leaves(table)[0])
        rows_per_device = min(rows_per_device, -(-count // jax.device_count()))
        chunk = rows_per_device * jax.device_count()
        shared, own = replicate(shared), np.array(host_rows(chunk)).reshape(-1, rows_per_device)
        results = []
        for begin in range(0, count, chunk):
            index = np.minimum(begin + own, count - 1)  # The last row fills the last chunk, and is cut off below.
            results.append(jax.device_get(self._call(shared, distribute(take(table, index)))))
            if progress:
                progress(min(chunk, count - begin))
        return join_rows(results, count)


def local_sharding(*, split: bool) -> NamedSharding:
    """That of `distribute`, or of `replicate`."""
    return NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec(*[AXIS] * split))
