import jax
import numpy as np
import pytest

from maze_jax.config import load_config
from maze_jax.errors import InputError
from maze_jax.models.loading import count_parameters, match_parameters
from maze_jax.nn.spec import product_flops


def test_every_turn_of_a_scan_counts():
    def function(x, matrix):
        return jax.lax.scan(lambda x, _: (jax.jit(jax.numpy.matmul)(x, matrix), None), x, length=7)[0]

    jaxpr = jax.make_jaxpr(function)(np.ones((3, 5)), np.ones((5, 5))).jaxpr
    assert product_flops(jaxpr) == 7 * 2 * 3 * 5 * 5


def test_a_convolution_counts():
    jaxpr = jax.make_jaxpr(lambda x, k: jax.lax.conv(x, k, (1, 1), "SAME"))(
        np.ones((1, 2, 4, 5)), np.ones((7, 2, 3, 3))
    )
    assert product_flops(jaxpr.jaxpr) == 2 * (7 * 4 * 5) * (2 * 3 * 3)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["byte", "aux", "spatial", "shuffled", "slots", "no_temporal", "cellular"])
def test_each_model_of_the_comparison_meets_its_budget(preset):
    config = match_parameters(load_config(f"configs/compare.py:{preset}"))
    assert count_parameters(config) == pytest.approx(50_000, rel=0.07)


@pytest.mark.slow
def test_the_nearest_width_wins_and_a_budget_out_of_reach_is_refused():
    exact = count_parameters(load_config("configs/seq.py", {"model.width": 21}))
    for budget in (exact - 50, exact + 50):
        assert match_parameters(load_config("configs/seq.py", {"model.match_params": budget})).model.width == 21
    with pytest.raises(InputError, match="match_params is 10, and the nearest width, 1,"):
        match_parameters(load_config("configs/seq.py", {"model.match_params": 10}))
