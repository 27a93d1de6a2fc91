"""Synthesize the decision function on a graph in which safe terminal states only wait."""

import numpy as np

from ..core.plant import Plant
from ..core.state import EPISODE_FAILURE, EPISODE_SUCCESS
from ..core.variables import NONE
from ..solver.average_reward import solve_average_reward
from ..state_space.graph import CHANCE_NODE, TransitionGraph, restrict_choices
from ..state_space.reachability import ReverseGraph
from ..storage.arrays import BoolArray, FloatArray, IntArray
from ..storage.progress import ProgressCallback
from .degradation import compute_goal_weights, compute_weight_losses, select_degraded_choices
from .improvement import PolicyImprovement
from .selection import ChoiceSelector
from .valuation import Valuation
from .verdicts import Verdict

_OVERRULING_LOSS = 4.0
"""The least loss of a choice that is not the preferred one, so that the two never tie."""
_DELAY_LOSS = 2.0
"""The loss of a choice that attains the optimal gain, but earns its rewards later than another."""


class ControllerSynthesis:
    """Selects the choice of highest value among those under which a safe state stays reachable."""

    def __init__(
        self,
        plant: Plant,
        graph: TransitionGraph,
        action_names: list[str],
        progress: ProgressCallback[str],
    ) -> None:
        self._graph, self._reverse_graph = graph, ReverseGraph(graph)
        termination, self._is_state = graph.get_column("termination"), graph.is_state
        self._is_failed: BoolArray = termination == EPISODE_FAILURE
        is_operating = self._is_state & ~self._is_failed
        self._is_safe: BoolArray = is_operating & (graph.get_column("is_safe") != 0)
        self._is_triggered = is_operating & ~self._is_safe
        self._wait_choices = self._reverse_graph.select_first_choices(graph.find_waiting_choices())
        self._returns = Valuation(graph, progress)
        self._goal_weights, tie_losses = None, None
        if plant.metadata.has_soft_goals:
            self._goal_weights = compute_goal_weights(plant, graph)
            tie_losses = compute_weight_losses(self._returns, self._goal_weights)
        self._selector = ChoiceSelector(self._reverse_graph, action_names, tie_losses)
        self._risks = self._returns.with_failure_costs_only()
        self._risk_losses: FloatArray = np.zeros(graph.choice_count)
        if self._is_failed.any():
            risks, choice_risks = self._risks.compute_optimal_values()
            self._risk_losses = self._returns.compute_losses(risks, choice_risks)
            later_costs = np.where(
                termination == EPISODE_SUCCESS, self._returns.discount * risks, 0.0
            )
            self._returns = self._returns.with_added_state_rewards(later_costs)
        self._is_average = plant.metadata.task.objective == "average"
        if self._is_average:
            optimum = solve_average_reward(graph, progress=progress)
            # Relative to the gain, ending an episode neither saves costs nor forfeits rewards.
            gain = graph.get_column("start_weight") @ optimum.gains
            offsets = np.where(termination == CHANCE_NODE, 0.0, -gain)
            self._returns = self._returns.with_added_state_rewards(offsets)
        self.values, choice_values = self._returns.compute_optimal_values()
        self._losses = self._returns.compute_losses(self.values, choice_values)
        if self._is_average:
            self._losses += _OVERRULING_LOSS
            self._losses[optimum.is_optimal] = self._compute_delay_losses(optimum.is_optimal)

    def select_choices(self, preferred: IntArray) -> tuple[IntArray, IntArray]:
        """Return each node's choice and `Verdict`. `preferred` has a policy's choices, or NONE.

        A stopped state has the choice with which an episode would continue: waiting, if it can.
        """
        reverse_graph, can_wait = self._reverse_graph, self._wait_choices != NONE
        is_degraded = np.zeros(self._graph.node_count, bool)
        if self._goal_weights is not None:
            is_degraded, degraded_choices = select_degraded_choices(
                self._selector, self._goal_weights, self._wait_choices, self._risk_losses
            )
            preferred = np.where(is_degraded, degraded_choices, preferred)
        losses = self._losses
        if (has_preference := preferred != NONE).any():
            overruling_losses = (
                losses + _OVERRULING_LOSS * has_preference[reverse_graph.choice_nodes]
            )
            losses = np.where(reverse_graph.create_policy_mask(preferred), 0.0, overruling_losses)
        unconstrained = self._selector.select_best(losses, np.ones(len(losses), bool))
        fallback = np.where(has_preference | ~can_wait, unconstrained, self._wait_choices)
        is_too_risky = np.zeros_like(is_degraded)
        max_loss = _DELAY_LOSS if self._is_average else 1.0
        while True:
            allowed = ~is_too_risky[reverse_graph.choice_nodes]
            recovering = self._select_recovering(preferred, losses, allowed)
            can_recover = recovering != NONE
            is_stuck = self._is_triggered & ~can_recover
            chosen = np.select([can_recover, is_stuck], [recovering, fallback], unconstrained)
            is_lossy = can_recover & (losses[recovering] > max_loss) if len(losses) else can_recover
            if not is_lossy.any():
                break
            is_free = self._is_state & ~is_stuck & (chosen != preferred)
            # Only the nodes that lead to a lossy choice have values that assume other behavior.
            # Improvement is by discounted values, so it must skip nodes whose gain is optimal.
            paths = reverse_graph.create_policy_mask(chosen) if self._is_average else True
            is_free &= reverse_graph.search_exists(is_lossy, paths).nodes
            improvement = PolicyImprovement(
                self._selector, self._returns, self._is_safe, can_recover
            )
            chosen = improvement.improve_policy(chosen, is_free)
            is_newly_risky = self._find_too_risky(chosen) & can_recover & (chosen != preferred)
            if not is_newly_risky.any():
                break
            is_too_risky |= is_newly_risky
        is_stopped = is_stuck & ~is_degraded | self._is_failed
        chosen = np.where(is_stopped & can_wait, self._wait_choices, chosen)
        can_reach_safety = can_recover
        if is_too_risky.any():
            can_reach_safety = reverse_graph.search_exists(self._is_safe).nodes
        conditions = {
            Verdict.FAILED: self._is_failed,
            Verdict.MONITORING: self._is_safe,
            Verdict.DEGRADED: is_degraded,
            Verdict.RECONFIGURING: can_recover,
            Verdict.RISKS_FAILURE: can_reach_safety,
        }
        verdicts = np.select(list(conditions.values()), list(conditions), Verdict.UNRECOVERABLE)
        return chosen.astype(np.int32), verdicts.astype(np.int8)

    def find_failure_seeking(self, chosen: IntArray) -> BoolArray:
        """Flag the states that take an avoidable risk, and whose value is at most a failure's."""
        if not self._is_failed.any() or not self._graph.choice_count:
            return np.zeros(self._graph.node_count, bool)
        takes_risk: BoolArray = (
            self._is_state & (chosen != NONE) & (self._risk_losses[chosen] > 1.0)
        )
        return takes_risk & (self.values <= self._graph.metadata.task.failure) & ~self._is_failed

    def _compute_delay_losses(self, is_optimal: BoolArray) -> FloatArray:
        """Return the loss of each gain-optimal choice, if only such choices follow it."""
        returns = Valuation(restrict_choices(self._returns.graph, is_optimal))
        losses = returns.compute_losses(*returns.compute_optimal_values())
        return np.where(losses > 1.0, _DELAY_LOSS, 0.0)

    def _select_recovering(
        self, preferred: IntArray, losses: FloatArray, allowed: BoolArray
    ) -> IntArray:
        """Return choices toward safety, which overrule `preferred` only where it has no path."""
        select_toward = self._selector.select_toward
        if (preferred == NONE).all():
            return select_toward(self._is_safe, losses, allowed)
        is_compliant = self._reverse_graph.create_policy_mask(preferred)
        is_compliant |= (preferred == NONE)[self._reverse_graph.choice_nodes]
        compliant = select_toward(self._is_safe, losses, allowed & is_compliant)
        overruling = select_toward(self._is_safe | (compliant != NONE), losses, allowed)
        return np.maximum(compliant, overruling)

    def _find_too_risky(self, chosen: IntArray) -> BoolArray:
        """Flag the triggered states where `chosen` is worse than waiting, mostly by failures."""
        can_wait: BoolArray = self._is_triggered & (self._wait_choices != NONE)
        if not self._is_failed.any():
            return np.zeros_like(can_wait)
        policies = chosen, np.where(can_wait, self._wait_choices, chosen)
        (values, _), (waiting_values, _) = map(self._returns.evaluate_policy, policies)
        (risks, _), (waiting_risks, _) = map(self._risks.evaluate_policy, policies)
        deficits = waiting_values - values
        is_worse = deficits > self._returns.compute_tolerance(values)
        return can_wait & is_worse & (waiting_risks - risks > deficits / 2)
