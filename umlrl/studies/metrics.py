"""Score one trial's policy, and aggregate the results of many trials."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from umlrl.runtime.policies.intervals import CONFIDENCE, IntervalEstimate, estimate_mean
from umlrl.runtime.policies.policy import Policy
from umlrl.runtime.solver.scoring import PolicyScore, score_policy


@dataclass(frozen=True)
class MedianEstimate:
    """A median and its 95% confidence interval. None stands for a censored value."""

    median: float | None
    low: float | None
    high: float | None


def score_with_seed(policy: Policy, seed: int) -> PolicyScore:
    """Score `policy`. If that needs sampling, each training `seed` gets its own episodes."""
    return score_policy(policy, seed=derive_evaluation_seed(seed))


def derive_evaluation_seed(seed: int) -> int:
    """Return an evaluation seed. The training `seed` itself would replay the training episodes."""
    return seed + 2**63


def estimate_bounded_mean(samples: Sequence[float], low: float, high: float) -> IntervalEstimate:
    """Estimate the mean of `samples`, with its interval clipped to `low` and `high`."""
    estimate = estimate_mean(samples)
    if estimate.low is None or estimate.high is None:
        return estimate
    return replace(estimate, low=max(estimate.low, low), high=min(estimate.high, high))


def estimate_median(samples: Sequence[float | None]) -> MedianEstimate:
    """Estimate the median of `samples`, where None is censored: greater than any number.

    A mean would have to omit such samples. The interval is that of the sign test, whose bounds are
    order statistics, and needs at least six samples.
    """
    ordered, n = sorted(math.inf if value is None else value for value in samples), len(samples)
    # `rank` samples are excluded at each end: as many as the binomial tail allows.
    rank, binomial, tail = -1, 1, 1
    while tail / 2**n <= (1 - CONFIDENCE) / 2:
        rank += 1
        binomial = binomial * (n - rank) // (rank + 1)
        tail += binomial
    bounds = (ordered[rank], ordered[~rank]) if rank >= 0 else (math.inf, math.inf)
    values = statistics.median(ordered), *bounds
    return MedianEstimate(*(value if math.isfinite(value) else None for value in values))
