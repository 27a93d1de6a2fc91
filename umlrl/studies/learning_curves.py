"""Score a policy at checkpoints during its training.

The JSON key for the step counts of the checkpoints is "marks".
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from umlrl.runtime.agents import Settings, make_trainer
from umlrl.runtime.core.plant import Plant
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.policies.policy import Policy
from umlrl.runtime.solver.scoring import PolicyScore, solve_quickly
from umlrl.studies.metrics import derive_evaluation_seed, score_with_seed
from umlrl.studies.trials import TrialResult

TARGET_CLOSENESS = 0.99
SEARCH_RESOLUTION = 1.02
"""The number of steps to the target is found to within about this factor."""
SEARCH_GROUP_SIZE = 7
"""That search scores only the last policy of each group, until one reaches the target."""

INTERMEDIATE_EPISODES = 100
LARGE_NODE_COUNT = 200_000
"""Above this, scoring is slow enough that a curve gets fewer checkpoints."""

_LENGTHS: list[int] = [digit * 10**power for power in range(3, 8) for digit in (1, 2, 5)][:-2]
_MAX_SLOT_STEPS = 20_000_000


def plan_curves(plant: Plant, steps: int | None, is_brief: bool = False) -> TrialResult:
    """Choose the checkpoints, the last of which is `steps` if given, and compute the optimum."""
    solution = solve_quickly(plant)
    steps = steps or _choose_length(plant, 1 if is_brief else 2)
    is_large = solution is not None and solution.graph.node_count > LARGE_NODE_COUNT
    decades, per_decade = (3, 3 - is_large) if is_brief else (4, 2 if is_large else 4)
    checkpoints = np.geomspace(steps / 10**decades, steps, decades * per_decade + 1)[:-1]
    return {
        "marks": sorted({_round_steps(count) for count in checkpoints if count >= 10} | {steps}),
        "optimal_value": solution and solution.mean_value,
    }


def _choose_length(plant: Plant, margin: int) -> int:
    """Return the length `margin` entries after the first at which the defaults reach the target."""
    if not solve_quickly(plant):
        # The time and memory of a step grow with the number of variables.
        limit = min(2_000_000, _MAX_SLOT_STEPS // max(plant.metadata.variable_slot_count, 1))
        return max((length for length in _LENGTHS if length <= limit), default=_LENGTHS[0])
    policies = make_trainer(plant, Settings()).generate_policies(_LENGTHS[:-3])
    for index, policy in enumerate(policies):
        if _meets_target(score_with_seed(policy, 0)):
            return _LENGTHS[index + margin]
    return _LENGTHS[-1]


def measure_learning_curve(
    plant: Plant, checkpoints: Sequence[int], is_brief: bool = False, **keywords: Any
) -> TrialResult:
    """Train once with the settings `keywords`, and score the policy at each of `checkpoints`.

    With `is_brief`, the steps to the target are those of the first checkpoint that meets it.
    """
    settings, values, invalid_steps, target_steps, previous = Settings(**keywords), [], [], None, 0
    policies = make_trainer(plant, settings).generate_policies(checkpoints)
    for steps, policy in zip(checkpoints, policies, strict=True):
        assert policy.training
        is_last = steps == checkpoints[-1]
        score = (score_with_seed if is_last else _score_intermediate)(policy, settings.seed)
        values.append(score.value)
        invalid_steps.append(policy.training.invalid_steps)
        if target_steps is None and _meets_target(score):
            target_steps = steps if is_brief else _search_target(plant, settings, previous, steps)
        previous = steps
    return {
        "values": values,
        "invalid_steps": invalid_steps,
        "closeness": score.closeness,
        "steps_to_target": target_steps,
    }


def _score_intermediate(policy: Policy, seed: int) -> PolicyScore:
    """Score `policy` with a small sample, since a full one would take longer than the training."""
    if solve_quickly(policy.plant):
        return score_with_seed(policy, seed)
    sample = evaluate(policy, INTERMEDIATE_EPISODES, derive_evaluation_seed(seed))
    return PolicyScore(sample.mean_value.mean, sampled_episodes=INTERMEDIATE_EPISODES)


def _search_target(plant: Plant, settings: Settings, low: int, high: int) -> int:
    """Repeat the run, and find the step count from `low` to `high` at which it meets the target."""

    def is_successful(policy: Policy) -> bool:
        return _meets_target(score_with_seed(policy, settings.seed))

    trainer, stops = make_trainer(plant, settings), [low]
    while stops[-1] < high:
        stops.append(min(max(_round_steps(stops[-1] * SEARCH_RESOLUTION), stops[-1] + 1), high))
    for first in range(1, len(stops), SEARCH_GROUP_SIZE):
        *earlier, last = trainer.generate_policies(stops[first : first + SEARCH_GROUP_SIZE])
        if is_successful(last):
            return stops[first + bisect_left(earlier, True, key=is_successful)]
    return high


def _round_steps(steps: float) -> int:
    return round(float(f"{steps:.3g}"))


def _meets_target(score: PolicyScore) -> bool:
    return score.closeness is not None and score.closeness >= TARGET_CLOSENESS
