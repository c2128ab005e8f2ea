"""Buckets of walks with similar shapes, so that little of a batch is padding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maze_jax.world.answers.base import AnswerFormat
from maze_jax.world.data.walks import Shape, Walk


class Bucket(NamedTuple):
    shape: Shape
    members: np.ndarray


def bucket_walks(walks: Walk, most: int, answers: AnswerFormat) -> list[Bucket]:
    return bucket_shapes(np.column_stack([walks.maze.size, walks.length, answers.budgets(walks)]), most)


def bucket_shapes(shapes_N4: np.ndarray, most: int) -> list[Bucket]:
    """Sorts the shapes by actions and area, and merges the neighbours that add least padding until `most` are left."""
    distinct, which, counts = np.unique(shapes_N4, axis=0, return_inverse=True, return_counts=True)
    order = np.lexsort((distinct[:, 3], distinct[:, 0] * distinct[:, 1], distinct[:, 2]))
    bounds, counts, firsts = distinct[order], counts[order], np.arange(len(order))
    while len(bounds) > 1:
        merged = np.maximum(bounds[:-1], bounds[1:])
        work = _work(bounds) * counts
        added = _work(merged) * (counts[:-1] + counts[1:]) - work[:-1] - work[1:]
        at = added.argmin()
        # Each bucket is compiled, which a saving of a few per cent does not repay.
        if len(bounds) <= most and added[at] > 0.05 * work.sum():
            break
        bounds[at], counts[at] = merged[at], counts[at] + counts[at + 1]
        bounds, counts, firsts = (np.delete(array, at + 1, 0) for array in (bounds, counts, firsts))
    bucket_of_row = (np.searchsorted(firsts, np.argsort(order), "right") - 1)[which.ravel()]
    return [
        Bucket(Shape(*bound), np.flatnonzero(bucket_of_row == index)) for index, bound in enumerate(bounds.tolist())
    ]


def cheap_cover(shapes: Sequence[Shape], shares: np.ndarray) -> Shape | None:
    """The one shape that holds them all, unless that would be over three times the work."""
    cover = np.max(shapes, 0)
    return Shape(*cover.tolist()) if _work(cover) <= 3 * shares @ _work(np.array(shapes)) else None


def _work(shapes_N4: np.ndarray) -> np.ndarray:
    """A rough cost of one walk, between that of a frame for each action and that of one text."""
    rows, columns, actions, _ = shapes_N4.T.astype(np.float64)
    return (rows * columns + 8) * (actions + 1)
