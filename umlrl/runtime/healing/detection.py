"""Detect a drop in the mean return, with a bounded false-alarm rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..storage.arrays import FloatArray
from ..storage.errors import ModelError

FALSE_ALARMS, MIN_FALSE_ALARMS = 0.01, 1e-4

TAIL_SIZE = 20
"""The permutations in the rejection region. More would add time, and hardly any power."""


def has_lower_mean(
    returns: Sequence[float] | FloatArray,
    reference: Sequence[float] | FloatArray,
    false_alarms: float = FALSE_ALARMS,
    seed: int = 0,
) -> bool:
    """Return whether the mean of `returns` is below that of `reference`, by a permutation test.

    If both have the same distribution, the probability of True is at most `false_alarms`. A t-test
    would not guarantee that: returns are often bimodal, with one mode for failures.
    """
    validate_false_alarms(false_alarms)
    pooled, count = np.concatenate([returns, reference]), len(returns)
    # Sums that differ only by rounding are ties, and ties count against an alarm.
    observed = pooled[:count].sum() + 1e-12 * abs(pooled).sum()
    rng, remaining, tail = np.random.default_rng(seed), math.ceil(TAIL_SIZE / false_alarms) - 1, 0
    while remaining and tail < TAIL_SIZE:
        batch_size = min(remaining, max(2**17 // len(pooled), 1))
        permutations = rng.permuted(np.broadcast_to(pooled, (batch_size, len(pooled))), axis=1)
        tail += int((permutations[:, :count].sum(axis=1) <= observed).sum())
        remaining -= batch_size
    return tail < TAIL_SIZE


def validate_false_alarms(false_alarms: float) -> None:
    """Raise ModelError if the rate `false_alarms` is out of range."""
    if not MIN_FALSE_ALARMS <= false_alarms <= 0.5:
        raise ModelError(
            f"Invalid false_alarms={false_alarms}: expected {MIN_FALSE_ALARMS} to 0.5."
        )


_OUTCOME_DESCRIPTIONS = {
    "unexplained": "no parameter has changed, so there is no new model to retrain on",
    "relearning": "states are learned again, warm-started from the knowledge base",
    "healed": "the policy is healed",
    "improved": "the policy is improved",
    "kept": "no better policy was found",
}


@dataclass(frozen=True)
class DriftAlarm:
    """A drop in the mean return, and the controller's response. The fields are JSON keys."""

    before: float
    after: float
    outcome: str

    def __str__(self) -> str:
        response = _OUTCOME_DESCRIPTIONS[self.outcome]
        return f"returns fell from {self.before:.4g} to {self.after:.4g}; {response}"


class Watch:
    """An online drift detector, which tests each window of returns against the first returns.

    Args:
        window: The number of episodes in each test.
        reference: The number of initial episodes that the windows are compared with.
        false_alarms: The maximum fraction of the windows that raises an alarm, if there is no
            drift and the episodes are independent.
        seed: The seed for the permutation tests.

    Raises:
        ModelError: If `false_alarms` is out of range, or the samples are too small to reach it.
    """

    def __init__(
        self, window: int = 25, reference: int = 100, false_alarms: float = 0.001, seed: int = 0
    ) -> None:
        validate_false_alarms(false_alarms)
        if min(window, reference) < 1 or math.comb(window + reference, window) * false_alarms < 1:
            raise ModelError(
                f"window={window} and reference={reference} are too few episodes to raise an "
                f"alarm with false_alarms={false_alarms}."
            )
        self.window, self.false_alarms, self._reference_size = window, false_alarms, reference
        self._rng = np.random.default_rng(seed)
        self.reference: list[float] = []
        self.latest: Sequence[float] = ()
        """The last complete window."""
        self._pending: list[float] = []

    def record_return(self, total_reward: float) -> bool:
        """Record an episode's `total_reward`, and return whether that raises an alarm."""
        if not math.isfinite(total_reward):
            raise ModelError(f"a return must be a finite number, not {total_reward}")
        if len(self.reference) < self._reference_size:
            self.reference.append(total_reward)
            return False
        self._pending.append(total_reward)
        if len(self._pending) < self.window:
            return False
        self.latest, self._pending = self._pending, []
        seed = int(self._rng.integers(2**62))
        return has_lower_mean(self.latest, self.reference, self.false_alarms, seed)

    def reset_reference(self) -> None:
        """Discard the reference, so that the next returns form a new one."""
        self.reference, self._pending = [], []
