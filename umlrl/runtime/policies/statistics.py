"""Define the safety and reward statistics that `evaluate` samples and `verify` computes.

`T` is IntervalEstimate if the statistics are sampled, and float if they are exact. The field names
are JSON keys.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class ViolationStatistics[T]:
    """How often one invariant of one object fails. An episode's start does not count."""

    time_share: T
    """The share of all steps that end with it violated."""
    episode_probability: T
    """The probability that some step of an episode ends with it violated."""


@dataclass(frozen=True)
class RecoveryStatistics[T]:
    """The time from a triggered start, or a step that leaves safety, to the next safe state."""

    triggers_per_episode: T
    mean_seconds: T | None
    """Over the triggers that end in a safe state; None if none does."""
    worst_seconds: float | None
    """The longest that was sampled, or that is possible; None if there is none or no bound."""
    is_unbounded: bool | None
    """Whether the plant can stay triggered for any length of time; None for a sample."""
    failure_share: T
    """The share of the triggers that end in a failure."""
    truncated_share: T
    """The share of the triggers that still last at the horizon."""


@dataclass(frozen=True, kw_only=True)
class PolicyStatistics[T]:
    """The safety and reward statistics of a policy."""

    has_success: bool
    """Whether episodes can end in a success, which they cannot with until="horizon"."""
    invariants: dict[str, ViolationStatistics[T]]
    recovery: RecoveryStatistics[T] | None
    """None if the plant is never triggered."""
    reward_parts: dict[str, T]
    """The reward per step, by the names of `info["rewards"]`."""
