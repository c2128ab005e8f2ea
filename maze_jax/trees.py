"""Pytrees whose arrays share a first axis of rows."""

from collections.abc import Sequence
from typing import TypeVar

import jax
import numpy as np

T = TypeVar("T")
Array = jax.Array | np.ndarray


def take(tree: T, index: object) -> T:
    return jax.tree.map(lambda array: array[index], tree)


def stack(trees: Sequence[T]) -> T:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *trees)


def join_rows(trees: Sequence[T], count: int | None = None) -> T:
    """With `count`, the rows beyond it are cut off."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *trees)
