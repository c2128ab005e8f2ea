"""Muon sees every kind of kernel as inputs by outputs."""

import jax
import numpy as np
import pytest

from maze_jax.training.optimizer import make_optimizer, matrix_axes
from tests.support import config_for


@pytest.mark.parametrize(
    ("name", "kernel", "bias", "axes"),
    [
        ("linear", (4, 6), (6,), ((0,), (1,))),
        ("conv", (3, 3, 4, 6), (6,), ((0, 1, 2), (3,))),
        ("conv", (3, 4, 6), None, ((0, 1), (2,))),
        ("attention.query", (4, 2, 3), (2, 3), ((0,), (1, 2))),
        ("attention.value", (4, 2, 3), None, ((0,), (1, 2))),
        ("attention.out", (2, 3, 4), (4,), ((0, 1), (2,))),
        ("stack", (5, 4, 6), (5, 6), ((1,), (2,))),
        ("filter", (4,), None, None),
    ],
)
def test_the_axes_of_a_kernel(name, kernel, bias, axes):
    parameters = {f"{name}.kernel": np.zeros(kernel)} | ({f"{name}.bias": np.zeros(bias)} if bias else {})
    assert matrix_axes(f"{name}.kernel", parameters) == axes


@pytest.mark.usefixtures("unoptimised")
def test_a_convolution_gets_the_update_of_its_matrix():
    optimizer = make_optimizer(config_for("seq", {"optimizer.name": "muon", "optimizer.learning_rate": 1.0}))
    gradient = np.random.default_rng(0).normal(size=(3, 3, 4, 6)).astype(np.float32)
    both = {"conv.kernel": gradient, "linear.kernel": gradient.reshape(36, 6)}
    updates = jax.jit(lambda x: optimizer.update(x, optimizer.init(x), x)[0])(both)
    np.testing.assert_allclose(updates["conv.kernel"].reshape(36, 6), updates["linear.kernel"], atol=1e-5)
