"""Compute the values by which the decision function ranks choices.

They are the episode's discounted return, plus the cost of failures that can follow a success.
Under the objective "average" they only rank the choices that do not attain the optimal gain.
"""

from copy import copy

import numpy as np

from ..core.buffers import get_buffer
from ..core.state import EPISODE_FAILURE, EPISODE_RUNNING, EPISODE_SUCCESS
from ..solver.policy_iteration import PolicyIteration
from ..solver.sweeps import ValueFunction, evaluate_all_choices
from ..state_space.graph import TransitionGraph
from ..storage.arrays import FloatArray, IntArray
from ..storage.progress import ProgressCallback, ignore_progress

AVERAGE_RANKING_DISCOUNT = 0.999
"""The discount under the objective "average", whose horizon says nothing about the plant."""


class Valuation:
    """One reward structure on a graph, to optimize or to evaluate a policy under."""

    def __init__(
        self, graph: TransitionGraph, progress: ProgressCallback[str] = ignore_progress
    ) -> None:
        self.graph, self._progress = graph, progress
        task = graph.metadata.task
        is_average = task.objective == "average"
        self.discount = AVERAGE_RANKING_DISCOUNT if is_average else task.get_learning_discount()

    def compute_optimal_values(self) -> tuple[FloatArray, FloatArray]:
        """Return the optimal values of the nodes and of the choices."""
        return split_values(self.graph, self._create_solver().optimize())

    def evaluate_policy(self, chosen: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the values of the nodes and of the choices, if `chosen` is followed afterwards."""
        return split_values(self.graph, self._create_solver().evaluate_choices(chosen))

    def compute_tolerance(self, values: FloatArray) -> FloatArray:
        """Return for each of `values` the difference below which choices tie.

        It depends on no other state, so that a subgraph gives the same decisions.
        """
        task = self.graph.metadata.task
        scale = max(abs(task.success), abs(task.failure), abs(task.step), 1.0)
        return 1e-7 * min(scale, 10.0) + 1e-11 * scale + 1e-9 * np.abs(values)

    def compute_losses(self, values: FloatArray, choice_values: FloatArray) -> FloatArray:
        """Return how far each choice falls short of its node's value, in units of the tolerance."""
        choice_nodes = self.graph.choice_nodes
        return (values[choice_nodes] - choice_values) / self.compute_tolerance(values)[choice_nodes]

    def with_added_state_rewards(self, rewards: FloatArray) -> Valuation:
        """Return the valuation in which a step also earns `rewards` of the node that it ends in."""
        graph = copy(self.graph)
        graph.state_reward = get_buffer(self.graph.get_column("state_reward") + rewards)
        return Valuation(graph, self._progress)

    def with_failure_costs_only(self) -> Valuation:
        """Return the closed-loop valuation whose only reward is the cost of a failure."""
        is_failed = self.graph.get_column("termination") == EPISODE_FAILURE
        cost = min(self.graph.metadata.task.failure, 0.0)
        return self.with_state_rewards_only(np.where(is_failed, cost, 0.0))

    def with_state_rewards_only(self, rewards: FloatArray) -> Valuation:
        """Return the valuation that continues past successes, and has only the nodes' `rewards`."""
        graph, termination = copy(self.graph), self.graph.get_column("termination")
        termination = np.where(termination == EPISODE_SUCCESS, EPISODE_RUNNING, termination)
        graph.termination = get_buffer(termination.astype(np.int8))
        graph.state_reward = get_buffer(rewards)
        graph.reward = get_buffer(np.zeros(graph.label_count))
        return Valuation(graph, self._progress)

    def _create_solver(self) -> PolicyIteration:
        return PolicyIteration(self.graph, self.discount, self._progress)


def split_values(graph: TransitionGraph, values: ValueFunction) -> tuple[FloatArray, FloatArray]:
    """Return the values of the nodes of `graph`, and the Q-values of its choices."""
    return np.asarray(values.value), evaluate_all_choices(graph, values)
