"""Detect a plateau of a Q-table, and lower the learning rate when only noise remains."""

from typing import NamedTuple

import numpy as np

from ..core.variables import NONE
from .tabular_learner import TabularLearner

FIRST_CHECK_STEPS = 20_000
CHECK_GROWTH = 1.4
"""The ratio between the step counts of successive checks."""

MAX_NOVELTY = 1e-3
TOLERANCE = 4e-3
STABLE_POLICY_CHECKS, STABLE_VALUE_CHECKS = 2, 5
LONG_RUN_STEPS = 10_000_000

ACTIVE_NOVELTY, ACTIVE_DRIFT = 1e-4, 1e-2
"""The learning rate is raised while the novelty or the drift exceeds these."""
MIN_DECAY_STEPS = 2.0
UNCAPPED_DECAY_STEPS = 100.0
"""Above this, `alpha_decay_steps` is capped at the mean episode length."""


class QTableChange(NamedTuple):
    """The change since the last check, with each state weighted by its visits."""

    novelty: float
    """The fraction of the steps that were in newly visited states."""
    drift: float
    """The change of the values, relative to their magnitude."""
    regret: float
    """The value that the previous greedy choices would now lose, relative to that magnitude."""


class PlateauDetector:
    """Compares the Q-table with a snapshot, at geometrically growing intervals."""

    def __init__(self, learner: TabularLearner) -> None:
        self.learner = learner
        self.next_check = learner.steps + FIRST_CHECK_STEPS // (1 + learner.planning_steps) + 1
        self._greedy, self._values, self._visits = np.zeros(0, int), np.zeros(0), np.zeros(0, int)
        self._steps = self._episodes = self._stable_policy_count = self._stable_value_count = 0

    @property
    def has_plateaued(self) -> bool:
        """Whether the values and the greedy choices are stable or, in a long run, just the values.

        Choices with equal true values keep swapping ranks forever.
        """
        update_count = self.learner.steps * (1 + self.learner.planning_steps)
        is_long = not self.learner.alpha and update_count >= LONG_RUN_STEPS
        has_stable_values = is_long and self._stable_value_count >= STABLE_VALUE_CHECKS
        return has_stable_values or self._stable_policy_count >= STABLE_POLICY_CHECKS

    def run_check(self, node_count: int) -> None:
        """Compare the first `node_count` nodes with the snapshot, and adapt the learning rate."""
        learner, horizon = self.learner, self.learner.effective_horizon
        episode_length = (learner.steps - self._steps) / max(learner.episodes - self._episodes, 1)
        novelty, drift, regret = self._measure_change(node_count, min(episode_length, horizon))
        is_stable = novelty < MAX_NOVELTY and drift <= TOLERANCE
        self._stable_value_count = self._stable_value_count + 1 if is_stable else 0
        is_stable = is_stable and regret <= TOLERANCE
        self._stable_policy_count = self._stable_policy_count + 1 if is_stable else 0
        decay_steps = learner.alpha_decay_steps
        if novelty > ACTIVE_NOVELTY or drift > max(ACTIVE_DRIFT, regret):
            decay_steps *= 2
        elif drift <= ACTIVE_DRIFT and regret > max(TOLERANCE, 3 * drift):
            # The greedy choices change but the values do not, so the updates are mostly noise.
            decay_steps = max(decay_steps / 2, MIN_DECAY_STEPS)
        # With a discount near 1, `horizon` can far exceed the episode length. The learning rate
        # would then stay near 1, and the noise in the values would be mistaken for drift.
        limit = min(horizon, max(episode_length, UNCAPPED_DECAY_STEPS))
        learner.alpha_decay_steps = min(decay_steps, limit)
        self.next_check = int(learner.steps * CHECK_GROWTH) + 1

    def _measure_change(self, node_count: int, horizon: float) -> QTableChange:
        learner = self.learner
        buffers = learner.greedy_choice, learner.value, learner.visit_counts
        greedy, values, visits = (np.array(buffer[:node_count]) for buffer in buffers)
        recent = visits.astype(float)
        recent[: len(self._visits)] -= self._visits
        weights = recent / max(recent.sum(), 1.0)
        old = np.flatnonzero((self._visits > 0) & (self._greedy != NONE))
        regret = horizon * weights[old] @ (values[old] - np.asarray(learner.q)[self._greedy[old]])
        drift = weights[old] @ (values[old] - self._values[old])
        # If rewards and penalties nearly cancel, the values alone are too small a scale.
        reward_scale = horizon * learner.absolute_reward_sum / learner.steps / 4
        scale = max(weights @ abs(values), reward_scale, 1e-300)
        self._greedy, self._values, self._visits = greedy, values, visits
        self._steps, self._episodes = learner.steps, learner.episodes
        return QTableChange(weights.sum() - weights[old].sum(), abs(drift) / scale, regret / scale)
