"""Score a policy: exactly if the model is small enough to solve, and else by sampling."""

import math
import threading
from contextlib import suppress
from dataclasses import dataclass

from ..core.plant import Plant
from ..policies.evaluation import evaluate
from ..policies.policy import Policy
from ..policies.storage import hash_plant
from ..storage.errors import StateSpaceTooLargeError
from ..storage.progress import ProgressCallback, ignore_progress
from . import solve
from .solution import Solution
from .undiscounted import DivergenceError

MAX_QUICK_NODES = 2_000_000
SAMPLED_EPISODES = 1000

_cache = threading.local()


@dataclass(frozen=True)
class PolicyScore:
    """The value of a policy beside the optimum. The field names are JSON keys."""

    value: float
    """The mean value under the start distribution, by the task's objective."""
    optimal_value: float | None = None
    closeness: float | None = None
    """1 for an optimal policy; see `Solution.compute_closeness`."""
    sampled_episodes: int = 0
    """The number of episodes that `value` is the mean of, or 0 if it is exact.

    With discount=1, a policy that may never terminate is sampled up to the horizon, and has
    closeness 0.
    """


def solve_quickly(
    plant: Plant, progress: ProgressCallback[str] = ignore_progress
) -> Solution | None:
    """Solve `plant` within MAX_QUICK_NODES, or return None. Each thread caches its last result."""
    key = plant.cache_key, hash_plant(plant), plant.shield is None
    if getattr(_cache, "key", None) != key:
        _cache.key = _cache.solution = None  # Two large graphs are never held at once.
        if not plant.metadata.enumeration_obstacle:
            with suppress(StateSpaceTooLargeError, DivergenceError):
                _cache.solution = solve(plant, MAX_QUICK_NODES, progress)
        _cache.key = key
    solution: Solution | None = _cache.solution
    return solution


def score_policy(
    policy: Policy, progress: ProgressCallback[str] = ignore_progress, seed: int = 0
) -> PolicyScore:
    """Score `policy` against the optimum of its plant, if `solve_quickly` finds one."""
    return score_against(policy, solve_quickly(policy.plant, progress), seed, progress)


def score_against(
    policy: Policy,
    solution: Solution | None,
    seed: int = 0,
    progress: ProgressCallback[str] = ignore_progress,
) -> PolicyScore:
    """Score `policy` exactly on the graph of `solution`, or else on episodes from `seed`."""
    if solution:
        value = solution.mean_value_of(policy)
        if math.isfinite(value):
            return PolicyScore(value, solution.mean_value, solution.compute_closeness(value))
    sample = evaluate(policy, SAMPLED_EPISODES, seed, lambda count: progress(f"{count:,} episodes"))
    optimum, closeness = (solution.mean_value, 0.0) if solution else (None, None)
    return PolicyScore(sample.mean_value.mean, optimum, closeness, SAMPLED_EPISODES)
