"""Running a model over many records for evaluation, in batches of like records and on all devices."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import numpy as np

from maze_jax.aliases import Tree
from maze_jax.devices.parallel import RowMap
from maze_jax.devices.progress import progress_bar


class Group(NamedTuple):
    """Records that are padded to one shape, and so share a compiled program.

    Attributes:
        rows: the place of each record among all the records.
        inputs: the program's arrays, with one row for each of `rows`.
        program: a function of the weights and a batch of `inputs`.
        rows_per_device: how many rows a device takes in one call.
    """

    rows: np.ndarray
    inputs: Tree
    program: RowMap
    rows_per_device: int


def map_batches(weights: Tree, groups: Iterable[Group], count: int, *, unit: str = "record", fill: int = 0) -> Tree:
    """Runs each group's program over its records, and returns the results in the records' own order.

    Args:
        weights: the first argument of every program.
        groups: together they hold each record once. A generator keeps only one group's inputs in memory.
        count: the number of records.
        unit: what the progress bar calls a record.
        fill: pads the results of a group whose arrays are smaller than another's.
    """
    places = []
    results = []
    with progress_bar(count, unit, delay=30) as bar:
        for group in groups:
            places.append(group.rows)
            results.append(group.program(weights, group.inputs, group.rows_per_device, bar.update))

    def in_order(*parts: np.ndarray) -> np.ndarray:
        row_shape = np.max([part.shape for part in parts], axis=0)[1:]
        whole = np.full((count, *row_shape), fill, parts[0].dtype)
        for rows, part in zip(places, parts, strict=True):
            corner: Tree = (rows, *map(slice, part.shape[1:]))
            whole[corner] = part
        return whole

    return jax.tree.map(in_order, *results)
