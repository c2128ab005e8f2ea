"""The hand-written gradients are those of the plain functions."""

import functools

import chex
import jax
import pytest

from maze_jax.nn.attention import attention_for_cpu
from maze_jax.nn.layers import affine, gelu


def outputs_and_gradients(function, *arguments):
    outputs, backward = jax.vjp(function, *arguments)
    return outputs, backward(jax.random.normal(jax.random.key(9), outputs.shape))


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(70, 128, 256), (70, 256, 128), (24, 48, 96)])
def test_a_large_affine_map(rows, inputs, outputs):
    shapes = (3, rows, 2, inputs), (inputs, outputs), (outputs,)
    arguments = [jax.random.normal(jax.random.key(seed), shape) for seed, shape in enumerate(shapes)]
    ours, plain = (jax.vmap(function, (0, None, None)) for function in (affine, lambda x, w, b: x @ w + b))
    assert "custom_vjp" in str(jax.make_jaxpr(ours)(*arguments))
    chex.assert_trees_all_close(*(outputs_and_gradients(f, *arguments) for f in (ours, plain)), rtol=1e-4, atol=1e-4)


def test_gelu():
    x, plain = jax.numpy.linspace(-6, 6, 101), functools.partial(jax.nn.gelu, approximate=False)
    chex.assert_trees_all_close(outputs_and_gradients(gelu, x), outputs_and_gradients(plain, x), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("is_masked", [False, True])
def test_attention_for_a_cpu(is_masked):
    arrays = jax.random.normal(jax.random.key(0), (3, 2, 50, 4))
    bias_QK = jax.numpy.where(jax.numpy.tri(50, dtype=bool) | (not is_masked), 0.0, -1e30)

    def ours(*arrays):
        return attention_for_cpu(*arrays, bias_QK.T if is_masked else None)

    def plain(queries, keys, values):
        return jax.nn.softmax(queries @ keys.swapaxes(1, 2) + bias_QK) @ values

    compiled = jax.jit(outputs_and_gradients, static_argnums=0)
    chex.assert_trees_all_close(compiled(ours, *arrays), compiled(plain, *arrays), atol=1e-4)
