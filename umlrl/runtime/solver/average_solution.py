"""Query the solution of a model whose objective is the average reward per step."""

from copy import copy
from functools import cached_property

import numpy as np

from ..core.buffers import get_buffer
from ..core.plant import Plant
from ..core.variables import NONE
from ..policies.policy import Policy
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..storage.arrays import BoolArray, FloatArray
from ..storage.progress import ProgressCallback, ignore_progress
from .average_reward import solve_average_reward
from .solution import Solution, select_choices
from .truncated_values import compute_truncated_values


class AverageSolution(Solution):
    """A solution in which a state's value is the optimal long-run reward per step from it."""

    def __init__(
        self,
        plant: Plant,
        graph: TransitionGraph,
        progress: ProgressCallback[str] = ignore_progress,
    ) -> None:
        self._result = solve_average_reward(graph, progress=progress)
        super().__init__(plant, graph, self._result.gains, self._result.chosen)

    def mean_value_of(self, policy: Policy) -> float:
        """Return the exact long-run reward per step of `policy`, under the start distribution.

        Where the policy has no valid action, the first valid action is taken.
        """
        chosen, _ = select_choices(policy, self.graph)
        allowed = np.zeros(self.graph.choice_count, bool)
        allowed[chosen[chosen != NONE]] = True
        return self._compute_start_value(solve_average_reward(self.graph, allowed).gains)

    def find_optimal_choices(self) -> BoolArray:
        """Return for each choice of the graph whether it attains both optimality equations."""
        return self._result.is_optimal

    @cached_property
    def mean_value_within_horizon(self) -> float:
        """The optimal policy's reward per step in episodes that are truncated at the horizon."""
        rewards, steps = self._episode_totals
        return self._compute_start_value(rewards) / self._compute_start_value(steps)

    @cached_property
    def _values_within_horizon(self) -> FloatArray:
        rewards, steps = self._episode_totals
        return rewards / np.maximum(steps, 1.0)

    @cached_property
    def _episode_totals(self) -> tuple[FloatArray, FloatArray]:
        """The expected total reward and step count of an episode from each node."""
        graph, counting = self.graph, copy(self.graph)
        counting.reward = get_buffer(np.zeros(graph.label_count))
        counting.state_reward = (graph.get_column("termination") != CHANCE_NODE).astype(float).data
        rewards = compute_truncated_values(graph, 1.0, self.chosen)
        return rewards, compute_truncated_values(counting, 1.0, self.chosen)

    def _compute_start_value(self, values: FloatArray) -> float:
        # A start without a valid action takes no step, so it has no share in a reward per step.
        weights = self.graph.get_column("start_weight") * (self.chosen != NONE)
        return float((weights * values).sum() / weights.sum())
