"""Many small arrays as one vector, so that an element-wise optimiser takes one kernel and not one for each."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from maze_jax.aliases import Tree
from maze_jax.trees import map_nodes


class Packed(struct.PyTreeNode):
    vector: jax.Array
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = struct.field(pytree_node=False)


def pack(tree: Tree) -> Tree:
    """Replaces each dictionary of arrays by a `Packed`."""

    def packed(arrays: dict[str, jax.Array]) -> Packed:
        shapes = tuple((name, arrays[name].shape) for name in sorted(arrays))
        return Packed(jnp.concatenate([arrays[name].ravel() for name, _ in shapes]), shapes)

    return map_nodes(dict, packed, tree)


def unpack(tree: Tree) -> Tree:
    def arrays(packed: Packed) -> dict[str, jax.Array]:
        parts = jnp.split(packed.vector, np.cumsum([math.prod(shape) for _, shape in packed.shapes])[:-1])
        return {name: part.reshape(shape) for (name, shape), part in zip(packed.shapes, parts, strict=True)}

    return map_nodes(Packed, arrays, tree)
