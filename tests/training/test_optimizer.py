"""Muon sees every kind of kernel as inputs by outputs."""

import chex
import jax
import numpy as np
import optax
import pytest

from maze_jax import platforms
from maze_jax.runs.checkpoints import flatten
from maze_jax.training.optimizer import make_optimizer, make_schedule, matrix_axes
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


def test_a_convolution_gets_the_update_of_its_matrix():
    optimizer = make_optimizer(config_for("seq", {"optimizer.name": "muon", "optimizer.learning_rate": 1.0}))
    gradient = np.random.default_rng(0).normal(size=(3, 3, 4, 6)).astype(np.float32)
    both = {"conv.kernel": gradient, "linear.kernel": gradient.reshape(36, 6)}
    updates = jax.jit(lambda x: optimizer.update(x, optimizer.init(x), x)[0])(both)
    np.testing.assert_allclose(updates["conv.kernel"].reshape(36, 6), updates["linear.kernel"], atol=1e-5)


@pytest.mark.parametrize("name", ["muon", "muon_lora"])
def test_only_muon_lora_updates_an_adapter_as_a_kernel(name):
    optimizer = make_optimizer(config_for("seq", {"optimizer.name": name, "optimizer.learning_rate": 1.0}))
    gradient = np.random.default_rng(0).normal(size=(6, 2)).astype(np.float32)
    both = {"a.kernel": gradient, "a.lora_a": gradient, "b.kernel": gradient.T, "b.lora_b": gradient.T}
    updates = jax.jit(lambda x: optimizer.update(x, optimizer.init(x), x)[0])(both)
    for kernel, adapter in (("a.kernel", "a.lora_a"), ("b.kernel", "b.lora_b")):
        assert np.allclose(updates[kernel], updates[adapter], atol=1e-5) == (name == "muon_lora")


@pytest.mark.parametrize("platform", ["cpu", "tpu"])
def test_muon_has_the_updates_and_the_stored_state_of_optax(platform):
    config = config_for("seq", {"optimizer.name": "muon", "optimizer.learning_rate": 0.1})
    shapes = {"a.kernel": (4, 6), "b.kernel": (6, 4), "c.kernel": (9, 3), "d.kernel": (2, 1030), "rows": (5, 4)}
    shapes |= {"stack.kernel": (2, 4, 6), "stack.bias": (2, 6), "query.kernel": (4, 2, 3), "e.kernel": (3, 3, 2, 5)}
    random = np.random.default_rng(0)
    weights, *gradients = ({n: random.normal(size=x).astype(np.float32) for n, x in shapes.items()} for _ in range(4))
    axes = {name: matrix_axes(name, weights) for name in weights}
    muon = optax.contrib.muon(make_schedule(config), weight_decay=0.01, muon_weight_dimension_numbers=lambda _: axes)

    def after_three(optimizer):
        state, update = optimizer.init(weights), jax.jit(optimizer.update)
        for gradient in gradients:
            updates, state = update(gradient, state, weights)
        return updates, flatten(state)

    with platforms.as_on(platform):
        ours = after_three(make_optimizer(config))
    chex.assert_trees_all_close(
        ours, after_three(optax.chain(optax.clip_by_global_norm(1.0), muon)), rtol=1e-4, atol=2e-6
    )
