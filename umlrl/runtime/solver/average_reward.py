"""Maximize the long-run average reward per step, the gain, in any transition graph.

The method is that of Puterman, Markov Decision Processes, chapter 9, in these phases:

1. Each maximal end component has one optimal gain.
2. A node's gain is the best expected gain of the component in which a policy finally stays.
3. Among the choices that preserve the gain, the optimal ones maximize the relative value.

A policy that postpones a reward forever can still be optimal. Remaining ties are therefore broken
by a discounted return, which approximates bias optimality.

Phases 1 and 3 run relative value iteration as long as it converges quickly. On a periodic or slowly
mixing chain they continue with a sequence of discounted problems, each of which pays `epsilon`
times the previous values as a reward (a proximal iteration). Both stop when the bounds of Odoni
(1969) prove the precision of the gain.
"""

from collections import deque
from copy import copy
from dataclasses import dataclass

import numpy as np

from ..core.buffers import get_buffer
from ..core.variables import NONE
from ..jit.loops import call_compiled
from ..state_space.graph import CHANCE_NODE, TransitionGraph, restrict_choices
from ..storage.arrays import BoolArray, FloatArray, IntArray
from ..storage.errors import ModelError
from ..storage.progress import ProgressCallback, ignore_progress
from .continuing_graph import ContinuingGraph
from .end_components import find_end_components, list_edge_choices
from .inexact_policy_iteration import InexactPolicyIteration
from .sweeps import ValueFunction, evaluate_all_choices, improve_choices
from .undiscounted import UndiscountedPolicyIteration

GAIN_PRECISION = 1e-9
"""The error allowed in a gain, relative to the largest reward, or to 10 if that is less."""

MAX_EPSILON, MIN_EPSILON = 1e-3, 1e-10
"""The range of 1 minus the discount. It is reduced whenever a round makes little progress."""

MAX_ROUNDS = 200
"""The limit on the discounted problems."""

TIE_BREAKING_DISCOUNT = 0.999

HALVING_SWEEPS = 8
"""Value iteration is abandoned when this many sweeps fail to halve the width of the bounds."""


@dataclass(frozen=True)
class AverageRewardResult:
    """A solution of the optimality equations.

    Attributes:
        gains: The optimal average reward from each node, or 0 if the node has no choice.
        biases: The relative value of each node: the reward in excess of the gain, plus a constant.
        chosen: For each node, the optimal choice that earns its rewards earliest, or NONE.
        is_optimal: Whether each choice attains the maximum of both equations.
    """

    gains: FloatArray
    biases: FloatArray
    chosen: IntArray
    is_optimal: BoolArray


def solve_average_reward(
    graph: TransitionGraph,
    allowed: BoolArray | None = None,
    progress: ProgressCallback[str] = ignore_progress,
) -> AverageRewardResult:
    """Compute the optimal gains of `graph`. When an episode ends, the next one starts at once.

    Args:
        graph: A complete transition graph.
        allowed: Whether each choice of a state node may be taken. By default, all may. With one
            choice for each node, the result evaluates that policy.
        progress: Called periodically with a status line.

    Raises:
        ModelError: If no start has a valid action, or the iteration does not converge.
    """
    is_kept = np.ones(graph.choice_count, bool)
    if allowed is not None:
        is_kept = allowed | (graph.get_column("termination") == CHANCE_NODE)[graph.choice_nodes]
    choices = np.append(np.flatnonzero(is_kept), NONE)
    continuing: TransitionGraph = ContinuingGraph(
        graph if allowed is None else restrict_choices(graph, is_kept)
    )
    has_choices = continuing.choice_counts > 0
    rewards = np.append(continuing.rewards, continuing.get_column("state_reward"))
    tolerance = GAIN_PRECISION * min(float(np.abs(rewards).max()) or 1.0, 10.0)

    gains: FloatArray = np.zeros(continuing.node_count)
    components, labels = find_end_components(continuing)
    if np.ptp(labels[components.choice_counts > 0]):
        iteration = GainIteration(components, labels, tolerance / 8, progress)
        component_gains = _merge_close_values(iteration.optimize(), tolerance / 4)
        gains, is_preserving = _maximize_final_gain(continuing, component_gains, progress)
        continuing, choices = restrict_choices(continuing, is_preserving), choices[is_preserving]
        costs = gains * _flag_states(continuing)
        continuing.state_reward = (continuing.get_column("state_reward") - costs).data
        tolerance = max(tolerance, 8 * iteration.tolerance)

    iteration = GainIteration(continuing, np.zeros_like(labels), tolerance, progress)
    remaining_gains = iteration.optimize()
    gains = (gains + remaining_gains) * has_choices
    backups = iteration.backups
    optima = np.asarray(backups.value)[continuing.choice_nodes]
    is_best = evaluate_all_choices(continuing, backups) >= optima - 100 * iteration.tolerance
    is_optimal = np.zeros(graph.choice_count + 1, bool)
    is_optimal[choices[is_best]] = True
    chosen = np.asarray(backups.chosen)
    if np.count_nonzero(is_best) > np.count_nonzero(has_choices):
        chosen, choices = iteration.break_ties(is_best, remaining_gains), choices[is_best]
    # The last choice is that of the restart node, so `choices` also maps NONE to NONE.
    chosen = choices[chosen].astype(np.int32)
    return AverageRewardResult(gains[:-1], iteration.biases[:-1], chosen[:-1], is_optimal[:-1])


class GainIteration:
    """Computes the optimal gain of each group of nodes, which must be the same within the group.

    Attributes:
        biases: The current relative value of each node.
        backups: The greedy choices and the result of one undiscounted backup of `biases`.
        tolerance: The allowed width of the bounds on a gain. It grows to the limit of float64.
    """

    def __init__(
        self,
        graph: TransitionGraph,
        labels: IntArray,
        tolerance: float,
        progress: ProgressCallback[str],
    ) -> None:
        self.graph, self.tolerance, self._progress = copy(graph), tolerance, progress
        self._rewards = graph.get_column("state_reward")
        self._is_state, self._has_choices = _flag_states(graph), graph.choice_counts > 0
        states = np.flatnonzero(self._is_state & self._has_choices)
        self._states = states[np.argsort(labels[states], kind="stable")]
        groups, self._group_offsets = np.unique(labels[self._states], return_index=True)
        self._node_groups = np.searchsorted(groups, labels).clip(max=len(groups) - 1)
        self.biases, self.backups = np.zeros(graph.node_count), ValueFunction(graph, 0.0)

    def optimize(self) -> FloatArray:
        """Return the gain of each node, or 0 if it has no choice."""
        widths = deque([np.inf] * HALVING_SWEEPS, HALVING_SWEEPS)
        gains, width = self._estimate_gains()
        while self.tolerance < width < widths[0] / 2:
            widths.append(width)
            gains, width = self._estimate_gains(np.asarray(self.backups.value))
        return gains if width <= self.tolerance else self._run_proximal_iteration(gains, width)

    def break_ties(self, is_best: BoolArray, gains: FloatArray) -> IntArray:
        """Return for each node the discounted optimum among `is_best`, as an index among those."""
        self._load_rewards(-gains)
        graph = restrict_choices(self.graph, is_best)
        solver = InexactPolicyIteration(graph, TIE_BREAKING_DISCOUNT, self._progress)
        solver.target_residual = 10 * self.tolerance
        solver.values.load_values(graph, self.biases)
        return np.asarray(solver.optimize().chosen)

    def _run_proximal_iteration(self, gains: FloatArray, width: float) -> FloatArray:
        solver, epsilon = InexactPolicyIteration(self.graph, 1.0, self._progress), MAX_EPSILON
        for _ in range(MAX_ROUNDS):
            solver.values.discount, solver.target_residual = 1.0 - epsilon, width / 1000
            self._load_rewards(epsilon * self.biases - gains)
            solver.values.load_values(self.graph, self.biases)
            previous_width = width
            gains, width = self._estimate_gains(np.asarray(solver.optimize().value))
            if width <= self.tolerance:
                return gains
            if width > previous_width / 4:
                epsilon = max(epsilon / 10, MIN_EPSILON)
        raise ModelError(
            f"The average reward of {self.graph.metadata.name} does not converge: its bounds are "
            f"{width:.1e} apart after {MAX_ROUNDS} rounds. Some transitions are too rare. Use "
            'objective="discounted".'
        )

    def _estimate_gains(self, values: FloatArray | None = None) -> tuple[FloatArray, float]:
        """Center `values` as the new biases. Return the gains, and the width of their bounds."""
        if values is not None:
            self.biases = values - self._compute_midpoints(values)[0]
        # With discount 0 the sweep changes no state's arrival value, so it is a Jacobi backup.
        self._load_rewards(self.biases)
        self.backups.load_values(self.graph, self.biases)
        call_compiled(improve_choices, self.graph, self.backups)
        gains, width = self._compute_midpoints(np.asarray(self.backups.value) - self.biases)
        magnitude = float(np.abs(np.asarray(self.backups.arrival_value)).max())
        self.tolerance = max(self.tolerance, 1e-13 * magnitude)
        self._progress(f"solving: the average reward is known to within {width:.1e}")
        return gains, width

    def _load_rewards(self, extra_rewards: FloatArray) -> None:
        self.graph.state_reward = (self._rewards + extra_rewards * self._is_state).data

    def _compute_midpoints(self, values: FloatArray) -> tuple[FloatArray, float]:
        """Return for each node the midpoint of `values` in its group, and the largest range."""
        low = np.minimum.reduceat(values[self._states], self._group_offsets)
        high = np.maximum.reduceat(values[self._states], self._group_offsets)
        midpoints = ((low + high) / 2)[self._node_groups] * self._has_choices
        return midpoints, float((high - low).max())


def _flag_states(graph: TransitionGraph) -> BoolArray:
    """Return whether a transition into each node completes a step."""
    return np.asarray(graph.get_column("termination") != CHANCE_NODE)


def _merge_close_values(values: FloatArray, tolerance: float) -> FloatArray:
    """Round `values` down to the first of each run whose gaps are within `tolerance`."""
    distinct = np.unique(values)
    firsts = distinct[np.diff(distinct, prepend=-np.inf) > tolerance]
    return firsts[np.searchsorted(firsts, values, side="right") - 1]


def _maximize_final_gain(
    graph: TransitionGraph, component_gains: FloatArray, progress: ProgressCallback[str]
) -> tuple[FloatArray, BoolArray]:
    """Return the optimal gain of each node, and whether each choice preserves it.

    Each edge is paid the change in `component_gains`. The total reward is then the gain of the
    final component minus that of the first node, and staying in a component is idle.
    """
    shaped, edges = copy(graph), slice(graph.edge_count)
    sources, targets = graph.choice_nodes[list_edge_choices(graph)], np.asarray(graph.target)[edges]
    shaped.reward = (component_gains[targets] - component_gains[sources]).data
    shaped.probability = np.asarray(graph.probability)[np.asarray(graph.label)[edges]].data
    shaped.label = np.arange(graph.edge_count, dtype=np.int32).data
    shaped.label_count = graph.edge_count
    shaped.state_reward = get_buffer(np.zeros(graph.node_count))
    function = UndiscountedPolicyIteration(shaped, progress).optimize()
    values, chosen = np.asarray(function.value), np.asarray(function.chosen)
    losses = values[graph.choice_nodes] - evaluate_all_choices(shaped, function)
    is_preserving = losses <= 1e-11 * np.abs(component_gains).max()
    is_preserving[chosen[chosen != NONE]] = True
    return component_gains + values, is_preserving
