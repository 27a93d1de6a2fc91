"""Estimate `PolicyStatistics` from the counters of sampled episodes.

The intervals take whole episodes as the samples, since the steps of one episode are correlated.
"""

import math

from ..core.metadata import MdpMetadata
from .episodes import (
    COUNTER_FAILED,
    COUNTER_FIRST_PART,
    COUNTER_RECOVERIES,
    COUNTER_RECOVERY_STEPS,
    COUNTER_TRIGGERS,
    COUNTER_TRUNCATED,
    EpisodeResults,
)
from .intervals import IntervalEstimate, estimate_proportion, estimate_ratio
from .statistics import PolicyStatistics, RecoveryStatistics, ViolationStatistics


def estimate_statistics(
    metadata: MdpMetadata, results: EpisodeResults
) -> PolicyStatistics[IntervalEstimate]:
    """Estimate the violation, recovery and reward statistics from `results`."""
    has_triggers = results.sums[COUNTER_TRIGGERS] > 0
    return PolicyStatistics(
        has_success=metadata.task.until == "safe",
        invariants={
            name: ViolationStatistics(
                _estimate_share(results, counter),
                estimate_proportion(results.nonzero_counts[counter], results.episode_count),
            )
            for counter, name in enumerate(metadata.checks, results.first_check)
        },
        recovery=_estimate_recovery(results, metadata.task.tick) if has_triggers else None,
        reward_parts={
            name: _estimate_counter(results, counter)
            for counter, name in enumerate(metadata.reward_parts, COUNTER_FIRST_PART)
        },
    )


def _estimate_counter(
    results: EpisodeResults, counter: int, minimum: float = -math.inf, unit: float = 1.0
) -> IntervalEstimate:
    """Estimate `counter` divided by its denominator, in multiples of `unit`."""
    pair = counter, results.denominators[counter]
    sums, squares = [results.sums[i] for i in pair], [results.squares[i] for i in pair]
    ratio = estimate_ratio(results.episode_count, sums, squares, results.products[counter])
    if ratio.low is None or ratio.high is None:
        return IntervalEstimate(unit * ratio.mean, None, None)
    return IntervalEstimate(unit * ratio.mean, unit * max(ratio.low, minimum), unit * ratio.high)


def _estimate_share(results: EpisodeResults, counter: int) -> IntervalEstimate:
    share = _estimate_counter(results, counter, minimum=0.0)
    if share.low is None or share.high is None:
        return share
    if share.mean in (0.0, 1.0):
        # The sample has no variance, which is no evidence that the share is exactly 0 or 1.
        sample_count = results.nonzero_counts[results.denominators[counter]]
        return estimate_proportion(int(share.mean) * sample_count, sample_count)
    return IntervalEstimate(share.mean, share.low, min(share.high, 1.0))


def _estimate_recovery(
    results: EpisodeResults, tick: float
) -> RecoveryStatistics[IntervalEstimate]:
    has_recovered = results.sums[COUNTER_RECOVERIES] > 0
    mean_seconds = _estimate_counter(results, COUNTER_RECOVERY_STEPS, 1.0, tick)
    return RecoveryStatistics(
        triggers_per_episode=_estimate_counter(results, COUNTER_TRIGGERS, minimum=0.0),
        mean_seconds=mean_seconds if has_recovered else None,
        worst_seconds=tick * results.longest_recovery if has_recovered else None,
        is_unbounded=None,
        failure_share=_estimate_share(results, COUNTER_FAILED),
        truncated_share=_estimate_share(results, COUNTER_TRUNCATED),
    )
