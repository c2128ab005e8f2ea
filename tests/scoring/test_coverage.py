"""Seeded simulations of how often the 95 % intervals hold the true score."""

import numpy as np
import pytest
from scipy import stats

from maze_jax.scoring.intervals import MIN_LAYOUTS, mean_interval, paired_difference

TRIALS = 300
# How the accuracy differs between layouts, as the parameters of a beta distribution.
POPULATIONS = {"alike": (70, 30), "spread": (1, 1), "all or nothing": (0.1, 0.1), "rare failures": (0.9, 0.1)}


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


@pytest.mark.parametrize("pool", [6, 20, 200])
@pytest.mark.parametrize("population", POPULATIONS)
@pytest.mark.parametrize("uneven", [False, True])
def test_intervals_hold_the_true_score_where_records_share_layouts(pool, population, uneven):
    rng = np.random.default_rng(0)
    a, b = POPULATIONS[population]
    held = 0
    for _ in range(TRIALS):
        accuracies = rng.beta(a, b, pool)
        records = rng.geometric(0.1, pool) if uneven else np.full(pool, 1000 // pool)
        layouts = np.repeat(np.arange(pool), records)
        right = rng.random(len(layouts)) < accuracies[layouts]
        held += holds(mean_interval(right, layouts), a / (a + b))
    assert held / TRIALS >= 0.9


@pytest.mark.parametrize("pool", [6, 20, 200])
@pytest.mark.parametrize("population", POPULATIONS)
def test_intervals_hold_the_true_mean_of_continuous_scores(pool, population):
    rng = np.random.default_rng(1)
    a, b = POPULATIONS[population]
    held = [holds(mean_interval(rng.beta(a, b, pool)), a / (a + b)) for _ in range(TRIALS)]
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize("pool", [5, 6, 20, 200])
def test_the_exact_coverage_of_a_rate_is_at_least_90_percent_at_every_true_rate(pool):
    wins = np.arange(pool + 1)
    low, high = np.transpose([mean_interval(np.arange(pool) < count) for count in wins])
    rates = np.linspace(0, 1, 2001)[:, None]
    coverage = np.sum(stats.binom.pmf(wins, pool, rates) * ((low <= rates) & (rates <= high)), axis=1)
    assert coverage.min() >= 0.9


@pytest.mark.parametrize("pool", [6, 20, 200])
def test_a_paired_interval_holds_the_true_difference_where_records_share_layouts(pool):
    rng = np.random.default_rng(2)
    layouts = np.repeat(np.arange(pool), 10)
    held = 0
    for _ in range(TRIALS):
        first = rng.random(len(layouts)) < rng.beta(0.6, 0.4, pool)[layouts]
        second = rng.random(len(layouts)) < rng.beta(0.4, 0.6, pool)[layouts]
        held += holds(paired_difference(first, second, layouts).interval, 0.2)
    assert held / TRIALS >= 0.9


def test_one_record_a_layout_gives_wilsons_interval_and_repeats_do_not_narrow_it():
    right = np.arange(50) < 35
    expected = stats.binomtest(35, 50).proportion_ci(method="wilson")
    assert mean_interval(right) == pytest.approx(expected, abs=1e-6)
    assert mean_interval(np.tile(right, 20), np.tile(np.arange(50), 20)) == pytest.approx(expected, abs=1e-6)


def test_too_few_layouts_give_no_interval_however_many_records_they_have():
    right = np.arange(1000) % 3 == 0
    few = np.arange(1000) % (MIN_LAYOUTS - 1)
    assert mean_interval(right, few) is None
    assert paired_difference(right, ~right, few).interval is None
    assert mean_interval([]) is None
    assert mean_interval(right, np.arange(1000) % MIN_LAYOUTS) is not None
