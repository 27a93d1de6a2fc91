"""Evaluate a policy by Monte Carlo simulation of the compiled model."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..core.plant import Plant
from ..core.state import EPISODE_FAILURE, EPISODE_SUCCESS
from ..storage.arrays import FloatArray
from ..storage.errors import ModelError
from ..storage.progress import ProgressCallback, ignore_progress
from .episodes import EpisodeResults
from .intervals import IntervalEstimate, estimate_mean, estimate_proportion
from .sampled_statistics import estimate_statistics
from .statistics import PolicyStatistics

MAX_EPISODES = 10_000_000


class SupportsEpisodes(Protocol):
    """The part of `Policy` that evaluation needs. `Policy` itself depends on this module."""

    plant: Plant

    def run_episodes(
        self, results: EpisodeResults, seed: int, progress: ProgressCallback[int]
    ) -> None:
        """Run `results.episode_count` episodes, and record them in `results`."""


@dataclass(frozen=True)
class Evaluation(PolicyStatistics[IntervalEstimate]):
    """Means over sampled episodes. The field names are keys of `evaluate --json`."""

    episodes: int
    objective: str
    mean_value: IntervalEstimate
    """The quantity that `objective` maximizes, which is one of the next three fields."""
    total_reward: IntervalEstimate
    discounted_return: IntervalEstimate
    reward_per_step: IntervalEstimate
    success_rate: IntervalEstimate
    failure_rate: IntervalEstimate
    steps: IntervalEstimate
    unknown_steps: int
    """The number of steps in states unknown to the policy. They take the first valid action."""
    invalid_steps: int
    """The number of steps in which a stale policy's action was invalid, and likewise replaced."""


def evaluate(
    policy: SupportsEpisodes,
    episodes: int = 10_000,
    seed: int = 0,
    progress: ProgressCallback[int] = ignore_progress,
) -> Evaluation:
    """Run a policy on its plant, and estimate its returns and safety statistics.

    Args:
        policy: The policy to run. Episodes are truncated at the model's horizon.
        episodes: The number of episodes.
        seed: A table policy gets the same episodes as in an environment with this seed.
        progress: Called periodically with the number of finished episodes.

    Raises:
        ModelError: If `episodes` is out of range, or the model raises a runtime error.
    """
    results = simulate_episodes(policy, episodes, seed, progress)
    counts = np.bincount(results.terminations, minlength=EPISODE_FAILURE + 1).tolist()
    objective = policy.plant.metadata.task.objective
    values = {
        "horizon": estimate_mean(results.total_rewards),
        "discounted": estimate_mean(results.discounted_returns),
        "average": estimate_mean(_linearize_reward_per_step(results)),
    }
    return Evaluation(
        episodes=episodes,
        objective=objective,
        mean_value=values[objective],
        total_reward=values["horizon"],
        discounted_return=values["discounted"],
        reward_per_step=values["average"],
        success_rate=estimate_proportion(counts[EPISODE_SUCCESS], episodes),
        failure_rate=estimate_proportion(counts[EPISODE_FAILURE], episodes),
        steps=estimate_mean(results.lengths),
        unknown_steps=results.unknown_steps,
        invalid_steps=results.invalid_steps,
        **vars(estimate_statistics(policy.plant.metadata, results)),
    )


def simulate_episodes(
    policy: SupportsEpisodes,
    episodes: int,
    seed: int,
    progress: ProgressCallback[int] = ignore_progress,
) -> EpisodeResults:
    """Run episodes as `evaluate` does, and return the raw results of each."""
    if not 1 <= episodes <= MAX_EPISODES:
        raise ModelError(f"Invalid episodes={episodes}: expected 1 to {MAX_EPISODES:,}.")
    results = EpisodeResults(policy.plant.metadata, episodes)
    policy.run_episodes(results, seed, progress)
    return results


def sample_total_rewards(policy: SupportsEpisodes, episodes: int, seed: int) -> FloatArray:
    """Return the total reward of each of `episodes`, as a score by which to rank policies.

    Under the objective "average" a short episode must not score better for being short, so the
    samples are scaled to the total reward per `horizon` steps.
    """
    results = simulate_episodes(policy, episodes, seed)
    if policy.plant.metadata.task.objective == "average":
        return _linearize_reward_per_step(results) * results.horizon
    return np.asarray(results.total_rewards)


def _linearize_reward_per_step(results: EpisodeResults) -> FloatArray:
    """Return samples whose mean is the reward per step, with the delta method's variance."""
    rewards, lengths = np.asarray(results.total_rewards), np.asarray(results.lengths)
    mean_length = float(lengths.mean()) or 1.0
    ratio = float(rewards.mean()) / mean_length
    return np.asarray(ratio + (rewards - ratio * lengths) / mean_length)
