"""95 % confidence intervals."""

import math

import numpy as np
from scipy import special

from maze_jax.reporting.reports import Report

_Z = 1.959964


def wilson(share: float, count: float) -> list[float]:
    """The Wilson score interval, which stays honest at a share of 0 or 1."""
    centre = share + _Z**2 / (2 * count)
    half = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    low, high = ((centre + sign * half) / (1 + _Z**2 / count) for sign in (-1, 1))
    return [0.0 if share == 0 else low, 1.0 if share == 1 else high]


def clustered(right: np.ndarray, asked: np.ndarray) -> list[float]:
    """The interval of `right.sum() / asked.sum()`, where the answers within one record may fail together."""
    total = float(asked.sum())
    share = float(right.sum()) / total
    variance = float(np.sum((right - share * asked) ** 2)) / total**2
    # Without any spread nothing shows how dependent the answers are, so each record counts once.
    effective = min(share * (1 - share) / variance, total) if variance > 1e-18 else np.count_nonzero(asked)
    return wilson(share, float(effective))


def student(values: np.ndarray) -> list[float]:
    """The t interval of a mean, as over a few seeds."""
    half = special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values))
    return [float(values.mean() + sign * half) for sign in (-1, 1)]


class Gain(Report, frozen=True):
    """A paired difference of shares, with the records that only the first, and only the second, gets right."""

    difference: float
    interval: list[float]
    won: int
    lost: int


def paired_difference(first: np.ndarray, second: np.ndarray) -> Gain:
    """The first share minus the second, from marks on the same records, with Agresti and Min's interval."""
    won, lost = int(np.sum(first & ~second)), int(np.sum(second & ~first))
    count = len(first) + 2  # Half a record is added to each of the four outcomes.
    centre, half = (won - lost) / count, _Z * math.sqrt(won + lost + 1 - (won - lost) ** 2 / count) / count
    interval = [max(centre - half, -1.0), min(centre + half, 1.0)]
    return Gain((won - lost) / len(first), interval, won, lost)
