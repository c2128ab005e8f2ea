import jax
import numpy as np

from launch.cost import product_flops


def test_every_turn_of_a_scan_counts():
    def function(x, matrix):
        return jax.lax.scan(lambda x, _: (jax.jit(jax.numpy.matmul)(x, matrix), None), x, length=7)[0]

    jaxpr = jax.make_jaxpr(function)(np.ones((3, 5)), np.ones((5, 5))).jaxpr
    assert product_flops(jaxpr) == 7 * 2 * 3 * 5 * 5
