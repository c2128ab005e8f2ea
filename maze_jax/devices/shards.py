"""Weights and optimiser moments of which each device holds a part, for `config.shard_weights`.

An array is flattened, padded with zeros and cut into equal parts, so any shape suits any number of devices. Nothing
is stored in this form. Every function here also takes plain arrays, and leaves them as they are.
"""

import math
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from maze_jax.aliases import Tree
from maze_jax.devices import parallel
from maze_jax.trees import map_nodes

T = TypeVar("T")


class Shard(struct.PyTreeNode):
    """`part` is one device's within a compiled call, and a row for each local device outside it."""

    part: Tree
    shape: tuple[int, ...] = struct.field(pytree_node=False)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def joined(self, parts: Tree) -> Tree:
        return parts.ravel()[: math.prod(self.shape)].reshape(self.shape)


def is_shard(node: object) -> bool:
    return isinstance(node, Shard)


def any_in(tree: object) -> bool:
    return any(map(is_shard, jax.tree.leaves(tree, is_shard)))


def axes(tree: object) -> Tree:
    """Returns the tree's axes for `pmap`."""
    return jax.tree.map(lambda node: 0 if is_shard(node) else None, tree, is_leaf=is_shard)


def shardings(tree: object) -> Tree:
    """Returns where each node belongs on this host's devices."""
    return jax.tree.map(lambda node: parallel.local_sharding(split=is_shard(node)), tree, is_leaf=is_shard)


def shapes(tree: Tree) -> Tree:
    """Returns the shapes of the whole arrays."""
    return map_nodes(Shard, lambda shard: jax.ShapeDtypeStruct(shard.shape, shard.part.dtype), tree)


def scatter(tree: T) -> T:
    """Puts a tree on the devices. The values of dictionaries are cut up, and counts are replicated."""

    def place(path: tuple, array: Tree) -> Tree:
        if not isinstance(path[-1], jax.tree_util.DictKey):
            return parallel.replicate(array)
        hosts_parts = parallel.host_rows(jax.device_count())
        return Shard(
            parallel.distribute(_cut(np.asarray(array))[hosts_parts.start : hosts_parts.stop]), np.shape(array)
        )

    return jax.tree.map_with_path(place, tree)


def fetch(tree: T, *, keeps: bool = True) -> T:
    """Returns whole NumPy arrays, which no call can donate. Every process must ask, even one that `keeps` none."""

    def fetched(node: Tree) -> np.ndarray | None:
        array = node.joined(parallel.collect(node.part)) if is_shard(node) else node
        return np.array(array) if keeps else None

    return jax.tree.map(fetched, tree, is_leaf=is_shard)


# The rest is for use within a compiled call, where every device must reach each of them.


def whole(tree: Tree) -> Tree:
    """Gathers the shards. The gradient of the result is a shard again, and is summed over the devices already."""
    return map_nodes(Shard, lambda shard: shard.joined(jax.lax.all_gather(shard.part, parallel.AXIS)), tree)


def held_like(like: Tree, array: jax.Array) -> Tree:
    """Returns this device's part of a whole array, if `like` is a shard."""
    return like.replace(part=_cut(array)[jax.lax.axis_index(parallel.AXIS)]) if is_shard(like) else array


def norm(tree: Tree) -> jax.Array:
    """Returns the Euclidean norm of all values of a tree that is all shards or has none."""
    squares = optax.tree.norm(tree, squared=True)
    return jnp.sqrt(jax.lax.psum(squares, parallel.AXIS) if any_in(tree) else squares)


def _cut(array: Tree) -> Tree:
    """Returns [devices, values]. An array on the host stays there."""
    library = np if isinstance(array, np.ndarray) else jnp
    padded = library.pad(array.ravel(), (0, -array.size % jax.device_count()))
    return padded.reshape(jax.device_count(), -1)
