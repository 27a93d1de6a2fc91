"""Compute point estimates with 95% confidence intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from ..storage.arrays import FloatArray

CONFIDENCE = 0.95


@dataclass(frozen=True)
class IntervalEstimate:
    """A mean and its confidence interval. The bounds are None if there is only one sample."""

    mean: float
    low: float | None
    high: float | None

    def __format__(self, spec: str) -> str:
        interval = f" ({self.low:{spec}} to {self.high:{spec}})" if self.low is not None else ""
        return f"{self.mean:{spec}}{interval}"


def estimate_mean(samples: Sequence[float] | FloatArray) -> IntervalEstimate:
    """Estimate the mean of `samples`, with Student's t interval."""
    count, mean = len(samples), float(np.mean(samples))
    if count < 2:
        return IntervalEstimate(mean, None, None)
    margin = compute_t_quantile(count - 1) * float(np.std(samples, ddof=1)) / math.sqrt(count)
    return IntervalEstimate(mean, mean - margin, mean + margin)


def estimate_ratio(
    count: int, sums: Sequence[float], squares: Sequence[float], product_sum: float
) -> IntervalEstimate:
    """Estimate E[x] / E[y] from samples of (x, y), with the delta method's interval.

    Args:
        count: The number of samples.
        sums: The sum of x and the sum of y.
        squares: The sum of x**2 and the sum of y**2.
        product_sum: The sum of x * y.
    """
    if not sums[1]:
        return IntervalEstimate(0.0, None, None)
    ratio = sums[0] / sums[1]
    if count < 2:
        return IntervalEstimate(ratio, None, None)
    residual = max(squares[0] - 2 * ratio * product_sum + ratio * ratio * squares[1], 0.0)
    margin = compute_t_quantile(count - 1) * math.sqrt(residual * count / (count - 1)) / sums[1]
    return IntervalEstimate(ratio, ratio - margin, ratio + margin)


def estimate_proportion(hit_count: int, count: int) -> IntervalEstimate:
    """Estimate `hit_count / count`, with Wilson's interval, which is valid near 0 and 1 too."""
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    center = (hit_count + z * z / 2) / (count + z * z)
    margin = z * math.sqrt(hit_count * (count - hit_count) / count + z * z / 4) / (count + z * z)
    low, high = center - margin if hit_count else 0.0, center + margin if hit_count < count else 1.0
    return IntervalEstimate(hit_count / count, low, high)


@lru_cache
def compute_t_quantile(degrees: int) -> float:
    """Return the two-sided critical value at CONFIDENCE of Student's t with `degrees` of freedom.

    With t = sqrt(degrees) * tan(angle), the density of the angle is cos(angle) ** (degrees - 1).
    """
    # `scipy.special.stdtrit` would add 0.25 s of import time to each `train` and `evaluate`.
    angles = np.linspace(0.0, min(math.pi / 2, 10 / math.sqrt(degrees)), 20_001)
    mass = np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, angles[1:]))
