import numpy as np
import pytest

from maze_jax.scoring.intervals import mean_interval, wilson


def test_wilson_matches_worked_values():
    assert wilson(0.5, 100) == pytest.approx([0.4038, 0.5962], abs=1e-4)
    assert wilson(1.0, 1000) == pytest.approx([1000 / 1003.8415, 1.0])


def test_answers_that_fail_together_count_as_one():
    right = np.arange(100) < 80
    assert mean_interval(right) == pytest.approx(wilson(0.8, 100))
    assert mean_interval(right, weights=np.full(100, 8)) == pytest.approx(wilson(0.8, 100))
