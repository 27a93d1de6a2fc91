"""The results of online learning, which the knowledge base stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..decisions.verdicts import Verdict
from ..policies.matching import QValues
from ..policies.table import TablePolicy
from ..storage.arrays import BoolArray, FloatArray, IntArray
from ..storage.text import format_count


@dataclass(frozen=True)
class AnswerTable:
    """Packed states with the Q-values of their actions. The greedy action is a state's answer."""

    keys: IntArray
    q_values: QValues

    @classmethod
    def from_policy(cls, policy: TablePolicy, is_included: BoolArray) -> AnswerTable:
        """Return the rows of `policy` that `is_included` flags."""
        action_indices = np.arange(len(policy.plant.metadata.actions))
        q_values = policy.q_values or _build_q_values(np.asarray(policy.actions), policy.values)
        rows, q_values = q_values.select_states(is_included, action_indices)
        return cls(policy.table.rows[rows], q_values)

    @classmethod
    def from_actions(cls, keys: IntArray, actions: IntArray, values: FloatArray) -> AnswerTable:
        """Return a table in which each of `keys` has one action."""
        return cls(keys, _build_q_values(actions, values))

    def __add__(self, other: AnswerTable) -> AnswerTable:
        columns = zip(vars(self.q_values).values(), vars(other.q_values).values(), strict=True)
        keys = np.concatenate([self.keys, other.keys])
        return AnswerTable(keys, QValues(*map(np.concatenate, columns)))


def _build_q_values(actions: IntArray, values: FloatArray) -> QValues:
    ones = np.ones(len(actions), int)
    return QValues(ones, actions, values, ones)


@dataclass(frozen=True)
class OnlineLearningStatistics:
    """The cost and the yield of learning one unknown state."""

    steps: int = 0
    """The number of simulated steps, which is 0 if the states were solved exactly."""
    contexts: int = 0
    """The number of states that got an answer."""
    corrected: int = 0
    """The number of those in which a learned or given action was replaced."""
    carried: bool = False
    """Whether learning started from a policy, or from the answers for another model version."""
    seconds: float = 0.0

    def __str__(self) -> str:
        source = ", from earlier knowledge" * self.carried
        method = f" in {self.steps:,} simulated steps" * bool(self.steps)
        return f"{format_count(self.contexts, 'state')}{method}{source} ({self.seconds:.2f} s)"


class StateAnswer(NamedTuple):
    """The action for one state, and the evidence for it."""

    action: str | None
    """None if the plant must be stopped."""
    verdict: Verdict | None = None
    """None if the answer was only simulated. A stop then means that no path was found."""
    is_degraded: bool = False
    """With no verdict: the action leads to the best state that a search found, which is unsafe."""


@dataclass(frozen=True)
class LearningResult:
    """The answer for one unknown state, and the answers that were found for other states."""

    answer: StateAnswer
    answers: AnswerTable | None = None
    statistics: OnlineLearningStatistics = OnlineLearningStatistics()
    stopped_keys: IntArray | None = None
    """The packed states in which the plant is stopped."""
    verdicts: Sequence[int] = ()
    """The proven verdicts of `stopped_keys`, followed by those of `answers`."""
