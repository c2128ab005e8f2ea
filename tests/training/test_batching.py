"""Evaluation in groups of like records."""

import chex
import numpy as np

from maze_jax.devices.batching import Group, map_batches
from maze_jax.devices.parallel import RowMap


def test_results_come_back_in_the_records_order_and_padded_to_the_widest():
    scaled = RowMap(lambda factor, rows: {"values": factor * rows, "sums": rows.sum(1)})
    narrow = Group(np.array([3, 0, 2]), np.array([[4], [1], [3]], np.int32), scaled, rows_per_device=2)
    wide = Group(np.array([1]), np.array([[2, 5]], np.int32), scaled, rows_per_device=2)
    results = map_batches(np.int32(10), iter([narrow, wide]), 4, fill=-1)
    expected = {"values": np.array([[10, -1], [20, 50], [30, -1], [40, -1]]), "sums": np.array([1, 7, 3, 4])}
    chex.assert_trees_all_equal(results, expected)
