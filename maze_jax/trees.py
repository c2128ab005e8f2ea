"""Helpers for pytrees, most of them for those whose arrays share a first axis of rows."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import numpy as np

T = TypeVar("T")
Node = TypeVar("Node")
Array = jax.Array | np.ndarray


def take(tree: T, index: object) -> T:
    return jax.tree.map(lambda array: array[index], tree)


def stack(trees: Sequence[T]) -> T:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *trees)


def join_rows(trees: Sequence[T], count: int | None = None) -> T:
    """With `count`, the rows beyond it are cut off."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *trees)


def map_nodes(kind: type[Node], function: Callable[[Node], object], tree: T) -> T:
    """Applies a function to each outermost node of one type, and leaves the rest as it is."""
    return jax.tree.map(
        lambda x: function(x) if isinstance(x, kind) else x, tree, is_leaf=lambda x: isinstance(x, kind)
    )
