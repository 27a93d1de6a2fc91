"""Measure the performance that a policy file records, and compare two records."""

import math
from dataclasses import dataclass

from .evaluation import SupportsEpisodes, evaluate
from .intervals import IntervalEstimate

MIN_EPISODES, MAX_EPISODES = 30, 1000
MAX_STEPS = 1_000_000
"""Each save measures its policy, so a model with a long horizon gets fewer episodes."""


@dataclass(frozen=True)
class Performance:
    """The results of a policy in simulation. The field names are keys of the file header."""

    episodes: int
    discounted_return: IntervalEstimate
    failure_rate: IntervalEstimate
    reward_per_step: IntervalEstimate | None = None
    """Recorded only under the objective "average"."""

    @property
    def value(self) -> IntervalEstimate:
        """The quantity that the objective maximizes. Under "horizon" the discount is 1."""
        return self.reward_per_step or self.discounted_return

    @property
    def value_name(self) -> str:
        """The name of `value` in messages."""
        return "reward per step" if self.reward_per_step else "discounted return"

    def __str__(self) -> str:
        return (
            f"a {self.value_name} of {self.value:.4g} and a failure rate of {self.failure_rate:.2%}"
        )


def measure_performance(policy: SupportsEpisodes) -> Performance:
    """Simulate `policy` on its plant. The seed is fixed, so equal behavior gives equal results."""
    episodes = min(max(MAX_STEPS // policy.plant.metadata.task.horizon, MIN_EPISODES), MAX_EPISODES)
    result = evaluate(policy, episodes)
    reward_per_step = result.reward_per_step if result.objective == "average" else None
    return Performance(episodes, result.discounted_return, result.failure_rate, reward_per_step)


def is_below(estimate: IntervalEstimate, reference: IntervalEstimate, tolerance: float = 0) -> bool:
    """Return whether `estimate` is significantly less than `reference`.

    The 95% confidence interval of the shortfall must lie above `tolerance` times `reference`.
    """
    assert estimate.high is not None and reference.low is not None
    margin = math.hypot(estimate.high - estimate.mean, reference.mean - reference.low)
    allowed = (tolerance + 1e-9) * abs(reference.mean)
    return reference.mean - estimate.mean > margin + allowed
