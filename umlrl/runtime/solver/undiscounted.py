"""Run policy iteration with discount=1, where the graph decides whether a return exists.

A policy is proper if, with probability 1, it terminates or becomes idle. An idle node can continue
forever through steps with an expected reward of 0. It has the choice NONE, and so the value 0.
"""

from itertools import count

import numpy as np

from ..core.variables import NONE
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..state_space.reachability import ReverseGraph
from ..storage.arrays import BoolArray, IntArray
from ..storage.errors import ModelError
from ..storage.progress import ProgressCallback, ignore_progress
from .policy_iteration import PolicyIteration
from .sweeps import ValueFunction, evaluate_all_choices

INITIAL_DISCOUNT = 0.99
"""The initial policy is optimal for this discount."""


class DivergenceError(ModelError):
    """Some state has no finite optimal value."""


class UndiscountedPolicyIteration:
    """Policy iteration among the proper policies."""

    def __init__(
        self, graph: TransitionGraph, progress: ProgressCallback[str] = ignore_progress
    ) -> None:
        self.graph, self._reverse, self.progress = graph, ReverseGraph(graph), progress
        self._is_zero_reward = _find_zero_reward_choices(graph)

    def optimize(self) -> ValueFunction:
        """Return the optimal choices and their values, or raise DivergenceError."""
        idle_choices = self._select_idle_choices(self._is_zero_reward)
        # Any proper policy could be the initial one, but a poor one may be very slow to evaluate.
        chosen = np.asarray(
            PolicyIteration(self.graph, INITIAL_DISCOUNT, self.progress).optimize().chosen
        )
        chosen[idle_choices != NONE] = NONE
        exits = self._reverse.search_exists(self._find_terminating_nodes(chosen)).witness_choices
        iteration = PolicyIteration(self.graph, 1.0, self.progress)
        iteration.chosen[:] = np.where(exits == NONE, chosen, exits)
        for round_number in count(1):
            # If an improvement closes a cycle, that cycle has a positive mean reward.
            if not self._find_terminating_nodes(iteration.chosen).all():
                raise DivergenceError(
                    "With discount=1 the values don't converge: from some state, rewards continue "
                    "forever and the episode never ends. Set a discount below 1, as in "
                    '@Task(discount="0.99").'
                )
            iteration.evaluate_policy()
            iteration.values.margin = 1000 * iteration.tolerance
            if not iteration.improve_policy():
                break
            for _ in range(round_number):
                iteration.improve_policy()
        np.copyto(iteration.chosen, idle_choices, where=iteration.chosen == NONE)
        return iteration.values

    def evaluate_choices(self, chosen: IntArray) -> ValueFunction:
        """Return the values of the policy `chosen`, with -inf where it is not proper."""
        reverse = self._reverse
        allowed = reverse.create_policy_mask(chosen)
        idle_choices = self._select_idle_choices(self._is_zero_reward & allowed)
        chosen = np.where(idle_choices == NONE, chosen, NONE)
        may_diverge = reverse.search_exists(~self._find_terminating_nodes(chosen), allowed).choices
        improper_nodes = reverse.choice_nodes[allowed & may_diverge]
        chosen[improper_nodes] = NONE
        values = PolicyIteration(self.graph, 1.0, self.progress).evaluate_choices(chosen)
        np.asarray(values.value)[improper_nodes] = -np.inf
        return values

    def _select_idle_choices(self, allowed: BoolArray) -> IntArray:
        """Return for each state a choice from which only `allowed` ones need follow, or NONE."""
        reverse, graph = self._reverse, self.graph
        has_none = (reverse.count_choices(allowed) == 0) & (graph.choice_counts > 0)
        must_leave = reverse.search_forall(reverse.is_nonterminal & has_none, allowed).choices
        chosen = reverse.select_first_choices(allowed & ~must_leave)
        return np.where(graph.get_column("termination") == CHANCE_NODE, NONE, chosen)

    def _find_terminating_nodes(self, chosen: IntArray) -> BoolArray:
        """Return from which nodes the policy `chosen` may terminate or become idle."""
        targets = ~self._reverse.is_nonterminal | (chosen == NONE)
        allowed = self._reverse.create_policy_mask(chosen)
        return np.asarray(self._reverse.search_exists(targets, allowed).nodes)


def _find_zero_reward_choices(graph: TransitionGraph) -> BoolArray:
    """Return which choices have an expected step reward of 0, or belong to a chance node."""
    one_step = PolicyIteration(graph, 0.0)
    for _ in range(2):  # The first sweep computes the state rewards, and the second the ticks.
        one_step.improve_policy()
    rewards = evaluate_all_choices(graph, one_step.values)
    is_chance = np.repeat(graph.get_column("termination") == CHANCE_NODE, graph.choice_counts)
    return np.asarray(is_chance | (np.abs(rewards) <= 1e-15 * one_step.reward_scale))
