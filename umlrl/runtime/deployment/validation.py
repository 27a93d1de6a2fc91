"""Check that a model and a stale policy are fit to control a plant or to be exported."""

import math
from contextlib import suppress

from ..core.assumptions import require_confirmed
from ..core.plant import Plant
from ..policies.performance import Performance, is_below, measure_performance
from ..policies.policy import Policy
from ..storage.errors import ModelError, StateSpaceTooLargeError
lazy from ..estimates.revalidation import find_degraded_estimates
lazy from ..solver import solve
lazy from ..solver.scoring import solve_quickly
lazy from ..solver.solution import Solution
lazy from ..solver.undiscounted import DivergenceError

TOLERANCE = 0.01
"""The largest accepted shortfall in mean value, as a fraction of the reference value."""


def require_deployable_model(plant: Plant, purpose: str) -> None:
    """Raise ModelError if `plant` has unconfirmed assumptions, or stale estimates that are poor.

    `purpose` completes the words "Cannot ..." in the message.
    """
    require_confirmed(plant.metadata.assumptions, purpose)
    staleness = plant.estimates.describe_staleness(plant.metadata)
    if staleness and (findings := find_degraded_estimates(plant)):
        raise ModelError(
            f"Cannot {purpose}: {staleness}. On the current model, {'; '.join(findings)}. "
            "Run `estimate` again."
        )


def validate_deployable(policy: Policy) -> None:
    """Raise ModelError if `policy` is stale and performs too poorly on `policy.plant`.

    The reference is the optimum where the states can be enumerated, and else the performance that
    was recorded for the policy.
    """
    if not policy.is_stale:
        return
    recorded = policy.get_recorded_performance()
    if solution := _find_solution(policy, is_exhaustive=recorded is None):
        finding = _compare_with_optimum(policy, solution)
    else:
        finding = _compare_with_record(measure_performance(policy), recorded)
    if finding:
        raise ModelError(
            f"{policy.describe_staleness()} It is refused: {finding}. "
            "Train again; --warm starts from what still fits."
        )


def _find_solution(policy: Policy, is_exhaustive: bool) -> Solution | None:

    if not is_exhaustive or policy.plant.metadata.enumeration_obstacle:
        return solve_quickly(policy.plant)
    with suppress(StateSpaceTooLargeError, DivergenceError):
        return solve(policy.plant)
    return None


def _compare_with_optimum(policy: Policy, solution: Solution) -> str:
    value = solution.mean_value_of(policy)
    if math.isfinite(value) and solution.compute_closeness(value) >= 1 - TOLERANCE:
        return ""
    return (
        f"on the current model its mean value is {value:.6g}, which is not within "
        f"{TOLERANCE:.0%} of the optimal {solution.mean_value:.6g}"
    )


def _compare_with_record(measured: Performance, recorded: Performance | None) -> str:
    summary = f"in {measured.episodes:,} episodes of the current model it has {measured}"
    if recorded is None or recorded.value_name != measured.value_name:
        return f"{summary}, and there is neither an optimum nor a recorded result to compare with"
    has_lower_return = is_below(measured.value, recorded.value, TOLERANCE)
    has_more_failures = is_below(recorded.failure_rate, measured.failure_rate)
    return f"{summary}; it had {recorded}" if has_lower_return or has_more_failures else ""
