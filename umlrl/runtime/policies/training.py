"""Summarize a training run, for the policy that it produced."""

from dataclasses import dataclass
from typing import Literal

type StopReason = Literal[
    "settled", "solved", "unsettled", "plateau", "steps", "episodes", "interrupted", "full"
]
"""A run with no step or episode limit stops for one of the first four reasons.

A trainer reports "plateau", or "unsettled" at its internal limit. If the optimum is known,
`check_convergence` replaces that with "settled", "unsettled" or "solved".
"""


@dataclass(frozen=True)
class TrainingSummary:
    """The statistics of a training run. The field names are keys of `train --json`."""

    stopped: StopReason
    steps: int
    episodes: int
    successes: int
    failures: int
    invalid_steps: int
    """The number of invalid actions taken, which is 0 unless the action mask is disabled."""
    total_reward: float
    seconds: float
    states: int = 0
    """The number of states in the Q-table, or 0 for a network."""
    cause: str = ""
    """Why the learner has not converged, if comparison with the optimum shows that."""
