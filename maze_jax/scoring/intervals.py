"""95 % confidence intervals."""

import math

import numpy as np
import scipy  # It loads `scipy.special` at first use, which spares the commands that give no interval.
from numpy.typing import ArrayLike

from maze_jax.reporting.reports import MIN_LAYOUTS, TOO_FEW_LAYOUTS, Report

__all__ = ["MIN_LAYOUTS", "TOO_FEW_LAYOUTS", "Gain", "mean_interval", "paired_difference", "student", "wilson"]

_Z = 1.959964


def mean_interval(
    values: ArrayLike, layouts: ArrayLike | None = None, weights: ArrayLike | None = None
) -> list[float] | None:
    """Returns the 95 % interval of a mean of values in [0, 1], or None if they come from too few layouts.

    Values on one layout may fail together, so the layout is the unit that is sampled. If each layout has one value,
    0 or 1, this is Wilson's interval with the correction of Brown, Cai and DasGupta (2001) near 0 and 1.

    Args:
        values: One score for each record or game.
        layouts: A label for each value, equal where the layout is equal. Without it, every layout is different.
        weights: How much each value counts in the mean, such as the number of answers in a record.
    """
    scores = np.asarray(values, np.float64)
    if not np.all((scores >= 0) & (scores <= 1)):
        raise ValueError("mean_interval takes values between 0 and 1")
    counts = np.ones_like(scores) if weights is None else np.asarray(weights, np.float64)
    totals = _sum_by_layout(scores * counts, layouts)
    sizes = _sum_by_layout(counts, layouts)
    if np.count_nonzero(sizes) < MIN_LAYOUTS:
        return None
    mean = totals.sum() / sizes.sum()
    # Kish's effective number: layouts of unequal weight tell less than as many equal ones.
    effective_layouts = sizes.sum() ** 2 / np.sum(sizes**2)
    variance = np.sum((totals - mean * sizes) ** 2) / np.sum(sizes**2)
    return [_lower_bound(mean, variance, effective_layouts), 1 - _lower_bound(1 - mean, variance, effective_layouts)]


def _sum_by_layout(values: np.ndarray, layouts: ArrayLike | None) -> np.ndarray:
    if layouts is None:
        return values
    _, groups = np.unique(np.asarray(layouts), return_inverse=True)
    return np.bincount(groups, values)


def _lower_bound(mean: float, variance: float, layouts: float) -> float:
    """Returns the lowest mean that the sample allows, if the layouts that it missed score 0.

    A few layouts can agree by chance, so their variance alone gives too narrow an interval. They are treated as
    trials that score 0 or `height`, which have the same mean and variance.
    """
    if mean <= 0:
        return 0.0
    height = min(mean + variance / mean, 1.0)
    rate = min(mean / height, 1.0)
    low, _ = wilson(rate, layouts)
    successes = rate * layouts
    if successes < 3.5:  # Here Wilson's bound is too high, and the exact one-sided bound replaces it.
        low = min(low, scipy.special.betaincinv(successes, layouts - successes + 1, 0.05))
    return float(height * low)


def wilson(share: float, count: float) -> list[float]:
    """Returns the Wilson score interval, which stays honest at a share of 0 or 1."""
    centre = share + _Z**2 / (2 * count)
    half = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    low = (centre - half) / (1 + _Z**2 / count)
    high = (centre + half) / (1 + _Z**2 / count)
    return [0.0 if share == 0 else low, 1.0 if share == 1 else high]


def student(values: np.ndarray) -> list[float]:
    """Returns the t interval of a mean, as over a few seeds."""
    half = scipy.special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values))
    return [float(values.mean() - half), float(values.mean() + half)]


class Gain(Report, frozen=True):
    """A paired difference of shares, with the records that only the first, and only the second, gets right."""

    INTERVAL = "interval"

    difference: float
    interval: list[float] | None
    won: int
    lost: int


def paired_difference(first: np.ndarray, second: np.ndarray, layouts: ArrayLike | None = None) -> Gain:
    """Returns the first share minus the second, from whether each is right on the same records.

    The interval is Agresti and Min's, with the layout as its unit.
    """
    won = int(np.sum(first & ~second))
    lost = int(np.sum(second & ~first))
    difference = (won - lost) / len(first)
    gains = _sum_by_layout(first.astype(np.float64) - second, layouts)
    sizes = _sum_by_layout(np.ones(len(first)), layouts)
    if len(sizes) < MIN_LAYOUTS:
        return Gain(difference, None, won, lost)
    # Half a layout of the usual size is added to each of the four outcomes.
    usual_size = np.sum(sizes**2) / sizes.sum()
    count = sizes.sum() + 2 * usual_size
    centre = (won - lost) / count
    squares = np.sum((gains - centre * sizes) ** 2) + usual_size**2 * (1 + 2 * centre**2)
    half = _Z * math.sqrt(squares) / count
    return Gain(difference, [float(max(centre - half, -1)), float(min(centre + half, 1))], won, lost)
