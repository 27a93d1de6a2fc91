"""Select for each node a choice of least loss under which it can still reach a target.

A node's result depends only on the nodes that it leads to, and ties are broken by action name. So
it does not depend on the state from which the graph was explored, or on the order of declarations.
"""

import numpy as np

from ..core.variables import NONE
from ..state_space.reachability import ReverseGraph
from ..storage.arrays import BoolArray, FloatArray, IntArray
from .verdicts import NO_ACTION


class ChoiceSelector:
    """Selects one choice for each node. Losses are in units of the tolerance.

    `tie_losses`, if given, break ties between choices of equal loss before the action names do.
    """

    def __init__(
        self, reverse_graph: ReverseGraph, action_names: list[str], tie_losses: FloatArray | None
    ) -> None:
        self.reverse_graph = reverse_graph
        self._action_names, self._tie_losses = action_names, tie_losses
        keys = [(name != NO_ACTION, name) for name in action_names]
        ranks = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
        # The single choice of a chance node has an arbitrary number as its action.
        self._name_ranks = ranks.take(reverse_graph.graph.choice_actions, mode="clip")

    def with_graph(self, reverse_graph: ReverseGraph) -> ChoiceSelector:
        """Return a selector for a graph that has the same choices and other edges."""
        return ChoiceSelector(reverse_graph, self._action_names, self._tie_losses)

    def select_best(self, losses: FloatArray, candidates: BoolArray) -> IntArray:
        """Return each node's choice of least loss among `candidates`, or NONE."""
        candidates = candidates & self._is_least(losses, candidates, margin=1)
        if self._tie_losses is not None:
            candidates &= self._is_least(self._tie_losses, candidates, margin=1)
        candidates &= self._is_least(self._name_ranks, candidates)
        return self.reverse_graph.select_first_choices(candidates)

    def select_toward(self, targets: BoolArray, losses: FloatArray, allowed: BoolArray) -> IntArray:
        """Return `allowed` choices under which each node may reach `targets`; NONE where it cannot.

        The largest loss on a node's path is within a factor of 2 of the least possible.
        """
        reverse_graph, choice_nodes = self.reverse_graph, self.reverse_graph.choice_nodes
        is_chance_node = np.asarray(reverse_graph.is_chance_node)
        chosen = np.full(len(targets), NONE, np.int32)
        is_attached, threshold = targets, 1.0
        while True:
            admitted = allowed & (losses <= threshold) & ~is_attached[choice_nodes]
            reached = reverse_graph.search_exists(is_attached, admitted)
            is_new = reached.nodes & ~is_attached
            nearer = admitted & is_new[choice_nodes] & reached.choices
            nearer &= reached.choice_distances < (reached.distances + is_chance_node)[choice_nodes]
            chosen[is_new] = self.select_best(losses, nearer)[is_new]
            is_attached = reached.nodes
            is_open = ~is_attached & reverse_graph.is_nonterminal
            frontier = allowed & reached.choices & is_open[choice_nodes]
            if not frontier.any():
                return chosen
            threshold = 2.0 ** np.ceil(np.log2(losses[frontier].min()))

    def _is_least(
        self, keys: FloatArray | IntArray, candidates: BoolArray, margin: int = 0
    ) -> BoolArray:
        masked = np.append(np.where(candidates, keys, np.inf), np.inf)
        least = np.minimum.reduceat(masked, self.reverse_graph.graph.get_column("first_choice"))
        return keys <= least[self.reverse_graph.choice_nodes] + margin
