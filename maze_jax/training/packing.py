"""Many small arrays as one vector, so that an element-wise optimiser takes one kernel and not one for each."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from maze_jax.aliases import Tree


class Packed(struct.PyTreeNode):
    vector: jax.Array
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = struct.field(pytree_node=False)


def pack(tree: Tree) -> Tree:
    """With a `Packed` for each dictionary of arrays."""

    def packed(arrays: dict[str, jax.Array]) -> Packed:
        shapes = tuple((name, arrays[name].shape) for name in sorted(arrays))
        return Packed(jnp.concatenate([arrays[name].ravel() for name, _ in shapes]), shapes)

    return _map(dict, packed, tree)


def unpack(tree: Tree) -> Tree:
    def arrays(packed: Packed) -> dict[str, jax.Array]:
        parts = jnp.split(packed.vector, np.cumsum([math.prod(shape) for _, shape in packed.shapes])[:-1])
        return {name: part.reshape(shape) for (name, shape), part in zip(packed.shapes, parts, strict=True)}

    return _map(Packed, arrays, tree)


def _map(kind: type, function: Callable[[Tree], Tree], tree: Tree) -> Tree:
    return jax.tree.map(
        lambda x: function(x) if isinstance(x, kind) else x, tree, is_leaf=lambda x: isinstance(x, kind)
    )
