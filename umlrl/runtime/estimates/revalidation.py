"""Score stale estimates on the current model, against newly fitted ones."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core.plant import Plant
from ..core.support.predictions import predict_estimate
from ..storage.arrays import FloatArray
from . import DEFAULT_EPISODE_COUNT, DEFAULT_ROUND_COUNT
from .fitting import compute_score, is_held_out
from .trainer import EstimateTrainer

SCORE_TOLERANCE = 0.05
"""The accepted loss of accuracy, or the accepted excess RMSE as a fraction of a constant's."""
MAX_TEST_EXAMPLE_COUNT = 20_000


def find_degraded_estimates(plant: Plant) -> list[str]:
    """Describe each of `plant.estimates` that scores worse than a new one on held-out episodes."""
    trainer, findings = EstimateTrainer(plant), []
    *_, last_round = trainer.run_rounds(DEFAULT_ROUND_COUNT, DEFAULT_EPISODE_COUNT)
    for index, examples in enumerate(trainer.examples):
        name = examples.query.name
        if name not in plant.estimates.trees:
            continue
        new_tree = last_round.estimates.trees.get(name)
        if new_tree is None or (reference := new_tree.score) is None:
            findings.append(f"{name} has too few examples to be measured")
            continue
        inputs, targets, episodes = examples.get_arrays()
        is_test = is_held_out(episodes)
        rows = np.flatnonzero(is_test)[:: is_test.sum() // MAX_TEST_EXAMPLE_COUNT + 1]
        values = np.array([_predict_row(plant, index, row) for row in inputs[rows]])
        score = compute_score(examples.query, values, values, targets[rows], targets[~is_test])
        if score.measure == "accuracy":
            is_degraded = score.value < reference.value - SCORE_TOLERANCE
        else:
            is_degraded = score.value > reference.value + SCORE_TOLERANCE * reference.constant
        if is_degraded:
            findings.append(
                f"the {score.measure} of {name} is {score.value:.3g}, "
                f"and that of a new estimate {reference.value:.3g}"
            )
    return findings


def _predict_row(plant: Plant, estimate_index: int, inputs: FloatArray) -> float:
    state: Any = SimpleNamespace(estimate_trees=plant.estimate_trees, estimate_inputs=inputs)
    return predict_estimate(state, estimate_index)
