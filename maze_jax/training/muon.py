"""Muon, with the results and the state of `optax.contrib.muon`, on many matrices at once and on sharded ones.

Optax runs a loop for each matrix, which was half of the kernels of a small model's step.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from optax.contrib import MuonDimensionNumbers, MuonState

from maze_jax import platforms
from maze_jax.aliases import Tree
from maze_jax.devices import parallel, shards

_MOMENTUM, _COEFFICIENTS, _ITERATIONS, _EPSILON = 0.95, (3.4445, -4.7750, 2.0315), 5, 1e-8
_LONGEST_BATCHED = 1024  # Of a matrix's sides. A larger one keeps a device busy by itself.


def scale_by_muon(axes: Mapping[str, MuonDimensionNumbers], *, in_pmap: bool = False) -> optax.GradientTransformation:
    """Nesterov's momentum, made orthogonal, for the arrays that `axes` names."""

    def init(parameters: Tree) -> MuonState:
        return MuonState(jnp.int32(0), optax.tree.zeros_like(parameters), jnp.asarray(_COEFFICIENTS))

    def update(gradient: Tree, state: Tree, parameters: Tree = None) -> tuple[Tree, MuonState]:
        moment, count = optax.tree.update_moment(gradient, state.mu, _MOMENTUM, 1), state.count + 1
        ahead = jax.tree.map(
            lambda old, new: _MOMENTUM * old + (1 - _MOMENTUM) * new,
            optax.tree.bias_correction(moment, _MOMENTUM, count + 1),
            optax.tree.bias_correction(gradient, _MOMENTUM, count),
        )
        shares = in_pmap and jax.device_count() > 1 and not platforms.choices().saves_launches
        done = (_shared_out if shares else _orthogonal)({name: shards.whole(ahead[name]) for name in axes}, axes)
        own = {name: shards.held_like(ahead[name], array) for name, array in done.items()}
        return ahead | own, state._replace(count=count, mu=moment)

    return optax.GradientTransformation(init, update)


def _shared_out(arrays: Mapping[str, jax.Array], axes: Mapping[str, MuonDimensionNumbers]) -> dict[str, jax.Array]:
    """Each device takes some of the matrices. On a CPU they are a fifth of a small model's step."""
    shares: list[dict[str, jax.Array]] = [{} for _ in range(jax.device_count())]
    for name in sorted(arrays, key=lambda name: -arrays[name].size):
        min(shares, key=lambda share: sum(array.size for array in share.values()))[name] = arrays[name]
    zeros = {name: jnp.zeros_like(array) for name, array in arrays.items()}
    branches = [lambda share=share: zeros | _orthogonal(share, axes) for share in shares]
    return parallel.total(jax.lax.switch(jax.lax.axis_index(parallel.AXIS), branches))


def _orthogonal(arrays: Mapping[str, jax.Array], axes: Mapping[str, MuonDimensionNumbers]) -> dict[str, jax.Array]:
    batches, wide, is_tall = defaultdict(list), {}, {}
    for name, array in arrays.items():
        inputs, outputs = (math.prod(array.shape[axis] for axis in np.atleast_1d(side)) for side in axes[name])
        stack = array.reshape(-1, inputs, outputs)  # Stacked layers come first, and outputs last.
        is_tall[name] = inputs > outputs
        wide[name] = stack.mT if is_tall[name] else stack
        alike = () if platforms.choices().saves_launches else wide[name].shape[1:]
        batches[name if max(inputs, outputs) > _LONGEST_BATCHED else alike].append(name)
    results = {}
    for names in batches.values():
        for name, stack in zip(names, _together([wide[name] for name in names]), strict=True):
            stack = stack.mT if is_tall[name] else stack * math.sqrt(stack.shape[2] / stack.shape[1])
            results[name] = stack.reshape(arrays[name].shape)
    return results


def _together(stacks: Sequence[jax.Array]) -> list[jax.Array]:
    """Newton-Schulz iterations on stacks [N, rows, columns]. Padding with zeros changes nothing in them."""
    shape = np.max([stack.shape[1:] for stack in stacks], 0)
    x = jnp.concatenate([jnp.pad(each, [(0, 0), *((0, n) for n in shape - each.shape[1:])]) for each in stacks])
    x /= jnp.linalg.norm(x, axis=(1, 2), keepdims=True) + _EPSILON
    linear, cubic, quintic = _COEFFICIENTS

    def iterate(_: jax.Array, x: jax.Array) -> jax.Array:
        gram = x @ x.mT
        return linear * x + (cubic * gram + quintic * (gram @ gram)) @ x

    x = jax.lax.fori_loop(0, _ITERATIONS, iterate, x, unroll=platforms.choices().saves_launches)
    parts = jnp.split(x, np.cumsum([len(stack) for stack in stacks])[:-1])
    return [part[:, : like.shape[1], : like.shape[2]] for part, like in zip(parts, stacks, strict=True)]
