"""Decide whether a run with no step limit has converged, by comparison with the exact optimum."""

from contextlib import suppress
from dataclasses import replace

from ..policies.policy import Policy
from ..solver.scoring import solve_quickly
from ..storage.errors import ModelError
from .diagnosis import diagnose_shortfall
from .settings import Settings

MIN_CLOSENESS = 0.99
"""A policy has converged if its closeness to the optimum is at least this."""


def check_convergence(policy: Policy, settings: Settings, may_solve: bool) -> Policy:
    """Return the result of a run, with `training.stopped` updated from the optimum.

    Nothing changes if the run had a length or was interrupted, or if the optimum is unknown. With
    `may_solve` and default `settings`, an optimal policy replaces one that has not converged.
    """
    training = policy.training
    if training is None or training.stopped not in ("plateau", "unsettled"):
        return policy
    # The learned policy must reach the caller, also if the solver is interrupted or finds an error.
    with suppress(KeyboardInterrupt, ModelError):
        if solution := solve_quickly(policy.plant):
            value = solution.mean_value_of(policy)
            if solution.compute_closeness(value) >= MIN_CLOSENESS:
                policy.training = replace(training, stopped="settled")
                return policy
            cause = diagnose_shortfall(policy, solution, value, settings)
            policy.training = replace(training, stopped="unsettled", cause=cause)
            if may_solve and settings == Settings(seed=settings.seed, shield=settings.shield):
                optimal = solution.policy()
                optimal.training = replace(policy.training, stopped="solved", states=len(optimal))
                return optimal
    return policy
