"""An array that a module keeps outside its variables is a constant."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from maze_jax.nn.spec import ModuleSpec


class Tables(nnx.Module):
    def __init__(self, rngs):
        self.scale = nnx.Param(jnp.ones(3))
        self.sines = jnp.sin(jnp.arange(3.0))
        self.order = np.array([2, 0, 1])
        self.shifts = np.array([0.0, 10.0, 20.0])
        self.pair = jnp.arange(3), 2
        self.noise = jax.random.normal(rngs.params(), (3,))

    def __call__(self):
        return (self.scale[...] * self.sines)[np.array(self.order.tolist())] + self.shifts + self.pair[0] * self.pair[1]


class Outer(nnx.Module):
    def __init__(self, rngs):
        self.layers = nnx.List([Tables(rngs)])


def test_constants_are_not_weights_and_keep_their_values():
    spec = ModuleSpec(Outer)
    weights = jax.jit(spec.init)(jax.random.key(5))
    assert list(weights) == list(spec.shapes) == ["layers.0.scale"]
    outputs = jax.jit(lambda weights: spec.bind(weights).layers[0]())(weights)
    chex.assert_trees_all_close(outputs, np.sin([2, 0, 1]) + np.array([0, 12, 24]))
    gradient = jax.grad(lambda weights: spec.bind(weights).layers[0]().sum())(weights)
    chex.assert_trees_all_close(gradient["layers.0.scale"], np.sin([0, 1, 2]))
    chex.assert_trees_all_equal(spec.bind(weights).layers[0].noise, ModuleSpec(Outer).bind(weights).layers[0].noise)


def test_the_first_weights_are_those_that_flax_draws():
    def build(rngs):
        return nnx.List([nnx.Linear(2, 3, rngs=rngs) for _ in range(2)])

    key = jax.random.key(5)
    ours = jax.jit(ModuleSpec(build).init)(key)
    theirs = jax.jit(lambda key: [layer.kernel[...] for layer in build(nnx.Rngs(key))])(key)
    chex.assert_trees_all_equal([ours["0.kernel"], ours["1.kernel"]], theirs)
