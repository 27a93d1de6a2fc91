"""Policy iteration under the constraint that each recoverable node stays recoverable.

Each step reads only the nodes that a node leads to, so a subgraph gives the same result.
"""

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from ..core.variables import NONE
from ..state_space.graph import TransitionGraph, restrict_choices
from ..state_space.reachability import ReachabilityResult
from ..storage.arrays import BoolArray, FloatArray, IntArray
from .selection import ChoiceSelector
from .valuation import Valuation

_MIN_GAIN = 2.0
"""In units of the tolerance. A smaller gain may be a rounding error."""
_MAX_REVERT_ROUNDS = 8
"""Each round searches the whole graph, and a chain of infeasible changes takes one for each."""


class PolicyImprovement:
    """Improves a policy by `returns`, while the `can_recover` nodes may still reach `targets`."""

    def __init__(
        self,
        selector: ChoiceSelector,
        returns: Valuation,
        targets: BoolArray,
        can_recover: BoolArray,
    ) -> None:
        self._selector, self._reverse_graph = selector, selector.reverse_graph
        self._returns, self._targets, self._can_recover = returns, targets, can_recover

    def improve_policy(self, chosen: IntArray, is_free: BoolArray) -> IntArray:
        """Change the choices of the `is_free` nodes until no change is both better and feasible."""
        while True:
            # A change that was infeasible may be feasible after the others.
            improved = self._iterate_policy(chosen, is_free[self._reverse_graph.choice_nodes])
            if improved is chosen:
                return chosen
            chosen = improved

    def _iterate_policy(self, chosen: IntArray, candidates: BoolArray) -> IntArray:
        losses = self._returns.compute_losses(*self._returns.evaluate_policy(chosen))
        while True:
            better = self._selector.select_best(losses, candidates & (losses < -_MIN_GAIN))
            if (better == NONE).all():
                return chosen
            changed = np.where(better == NONE, chosen, better)
            changed, is_rejected = self._revert_infeasible(changed, chosen, losses)
            candidates[better[is_rejected]] = False
            if (changed != chosen).any():
                chosen = changed
                losses = self._returns.compute_losses(*self._returns.evaluate_policy(chosen))

    def _revert_infeasible(
        self, changed: IntArray, chosen: IntArray, losses: FloatArray
    ) -> tuple[IntArray, BoolArray]:
        """Return `changed` with no stuck node, and flag the changes not to be tried again."""
        is_rejected = np.zeros_like(self._can_recover)
        for _ in range(_MAX_REVERT_ROUNDS):
            if not (is_stuck := self._find_stuck(changed)).any():
                return changed, is_rejected
            is_reverted, is_infeasible = self._find_causes(changed, chosen, is_stuck, losses)
            changed = np.where(is_reverted, chosen, changed)
            is_rejected |= is_infeasible
        # Changes that lead nearer to a target are feasible together.
        before = self._search_under(chosen)
        is_nearer = before.choices[changed] & (before.choice_distances[changed] < before.distances)
        is_reverted = self._find_stuck(changed) & ~is_nearer & (changed != chosen)
        return np.where(is_reverted, chosen, changed), is_rejected | is_reverted

    def _search_under(self, chosen: IntArray) -> ReachabilityResult:
        policy_choices = self._reverse_graph.create_policy_mask(chosen)
        return self._reverse_graph.search_exists(self._targets, policy_choices)

    def _find_stuck(self, chosen: IntArray) -> BoolArray:
        return self._can_recover & ~self._search_under(chosen).nodes

    def _find_causes(
        self, changed: IntArray, chosen: IntArray, is_stuck: BoolArray, losses: FloatArray
    ) -> tuple[BoolArray, BoolArray]:
        """Flag the changes to revert, and those of them that are infeasible by themselves.

        Only a change in a closed class causes nodes to be stuck. A class with several changes keeps
        its best one, which may be feasible without the others.
        """
        policy_choices = self._reverse_graph.create_policy_mask(changed)
        classes = _label_closed_classes(self._reverse_graph.graph, policy_choices, is_stuck)
        is_candidate = (classes != NONE) & (changed != chosen)
        least_losses = np.full(len(classes), np.inf)
        np.minimum.at(least_losses, classes[is_candidate], losses[changed[is_candidate]])
        is_inferior = is_candidate & (losses[changed] > least_losses[classes] + 1.0)
        is_infeasible = is_candidate & ~np.isin(classes, classes[is_inferior])
        return is_inferior | is_infeasible, is_infeasible


def _label_closed_classes(
    graph: TransitionGraph, policy_choices: BoolArray, is_included: BoolArray
) -> IntArray:
    """Return the label of each included node's strongly connected component, if that is closed.

    A component is closed if none of `policy_choices` leads from it to another included node. All
    other nodes have the label NONE.
    """
    chain = restrict_choices(graph, policy_choices & is_included[graph.choice_nodes])
    edge_counts = np.diff(np.asarray(chain.first_edge)[: chain.choice_count + 1])
    sources = np.repeat(chain.choice_nodes, edge_counts)
    targets = np.asarray(chain.target)[: chain.edge_count]
    sources, targets = sources[is_included[targets]], targets[is_included[targets]]
    matrix = coo_array((np.ones(len(sources)), (sources, targets)), shape=(graph.node_count,) * 2)
    _, labels = csgraph.connected_components(matrix, connection="strong")
    is_open = np.isin(labels, labels[sources[labels[sources] != labels[targets]]])
    return np.where(is_included & ~is_open, labels, NONE)
