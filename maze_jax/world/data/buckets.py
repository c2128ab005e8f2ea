"""Buckets of walks with similar shapes, so that little of a batch is padding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maze_jax.world.answers import AnswerFormat
from maze_jax.world.data.walks import Shape, Walk


class Bucket(NamedTuple):
    """The rows `members`, which all fit `shape`."""

    shape: Shape
    members: np.ndarray


def bucket_walks(walks: Walk, max_buckets: int, answers: AnswerFormat) -> list[Bucket]:
    """Sorts walks into at most so many buckets."""
    return bucket_shapes(np.column_stack([walks.maze.size, walks.length, answers.budgets(walks)]), max_buckets)


def bucket_shapes(shapes_N4: np.ndarray, max_buckets: int) -> list[Bucket]:
    """Sorts rows into at most so many buckets. Each row of `shapes_N4` holds the fields of a `Shape`."""
    # Begin with a bucket for each distinct shape, ordered by actions, then by area, then by answer budget.
    distinct, shape_of_row, counts = np.unique(shapes_N4, axis=0, return_inverse=True, return_counts=True)
    rows, columns, actions, budgets = distinct.T
    order = np.lexsort((budgets, rows * columns, actions))
    bounds = distinct[order]
    counts = counts[order]
    firsts = np.arange(len(order))  # For each bucket, the rank of its first shape.

    # Then merge the two neighbours that add the least padding, again and again.
    while len(bounds) > 1:
        merged = np.maximum(bounds[:-1], bounds[1:])
        work = _work(bounds) * counts
        added = _work(merged) * (counts[:-1] + counts[1:]) - work[:-1] - work[1:]
        at = added.argmin()
        # Each bucket is compiled, which a saving of a few per cent does not repay.
        if len(bounds) <= max_buckets and added[at] > 0.05 * work.sum():
            break
        bounds[at] = merged[at]
        counts[at] += counts[at + 1]
        bounds = np.delete(bounds, at + 1, 0)
        counts = np.delete(counts, at + 1)
        firsts = np.delete(firsts, at + 1)

    bucket_of_shape = np.searchsorted(firsts, np.argsort(order), "right") - 1
    bucket_of_row = bucket_of_shape[shape_of_row.ravel()]
    return [
        Bucket(Shape(*bound), np.flatnonzero(bucket_of_row == index)) for index, bound in enumerate(bounds.tolist())
    ]


def cheap_cover(shapes: Sequence[Shape], shares: np.ndarray) -> Shape | None:
    """Returns the one shape that holds them all, or None if that would be over three times the work."""
    cover = np.max(shapes, 0)
    return Shape(*cover.tolist()) if _work(cover) <= 3 * shares @ _work(np.array(shapes)) else None


def _work(shapes_N4: np.ndarray) -> np.ndarray:
    """Returns a rough cost of one walk, between that of a frame for each action and that of one text."""
    rows, columns, actions, _ = shapes_N4.T.astype(np.float64)
    return (rows * columns + 8) * (actions + 1)
