"""Compute qualitative reachability on a transition graph, ignoring the probabilities."""

from copy import copy
from dataclasses import dataclass

import numpy as np

from ..core.buffers import Int8Buffer, Int32Buffer
from ..core.state import EPISODE_FAILURE, EPISODE_RUNNING
from ..core.variables import NONE
from ..jit.loops import call_compiled, reserve_buffers
from ..storage.arrays import BoolArray, Int32Array, IntArray
from .graph import CHANCE_NODE, TransitionGraph, count_preceding


@dataclass(frozen=True)
class ReachabilityResult:
    """The result of a backward search.

    Attributes:
        nodes: Whether each node is a target or leads to one.
        choices: Whether each choice has an edge to such a node.
        witness_choices: For each node that leads to a target, a choice that can get closer to one.
            For any other node, NONE.
        distances: For each node that `search_exists` reaches, the fewest steps to a target.
        choice_distances: For each choice that `choices` selects, its successors' least distance.
    """

    nodes: BoolArray
    choices: BoolArray
    witness_choices: Int32Array
    distances: Int32Array
    choice_distances: Int32Array


class ReverseGraph:
    """The reversed edges of `graph`, for backward searches in linear time.

    A search takes `targets`, a flag for each node, and follows only the choices that are `allowed`.
    It never continues past the end of an episode.
    """

    choice_node: Int32Buffer
    is_chance_node: Int8Buffer
    node_count: int
    first_source: Int32Buffer
    source: Int32Buffer
    """The choices that have an edge to each node, in rows that start at `first_source`."""

    def __init__(self, graph: TransitionGraph) -> None:
        termination = graph.get_column("termination")
        self.graph, self.node_count, self.choice_nodes = graph, graph.node_count, graph.choice_nodes
        self.is_nonterminal = np.isin(termination, (EPISODE_RUNNING, CHANCE_NODE))
        self.choice_node = self.choice_nodes.data
        self.is_chance_node = (termination == CHANCE_NODE).data
        reserve_buffers(self, graph.node_count + 2, "first_source")
        reserve_buffers(self, graph.edge_count + 1, "source")
        call_compiled(_reverse_edges, graph, self)

    def continue_past_successes(self) -> ReverseGraph:
        """Return the same edges, for searches that do not stop where an episode succeeds."""
        continued = copy(self)
        continued.is_nonterminal = self.graph.get_column("termination") != EPISODE_FAILURE
        return continued

    def search_exists(
        self, targets: BoolArray, allowed: BoolArray | bool = True
    ) -> ReachabilityResult:
        """Find the nodes from which some policy reaches a target with positive probability."""
        return self._search(targets, allowed, np.ones(self.node_count, np.int32))

    def search_forall(
        self, targets: BoolArray, allowed: BoolArray | bool = True
    ) -> ReachabilityResult:
        """Find the nodes from which every policy reaches a target with positive probability."""
        return self._search(targets, allowed, self.count_choices(allowed))

    def count_choices(self, choices: BoolArray | bool) -> Int32Array:
        """Return for each node how many of its choices the flags `choices` select."""
        counts = count_preceding(np.broadcast_to(choices, self.choice_nodes.shape))
        first_choices: Int32Array = np.asarray(self.graph.first_choice)[: self.node_count + 1]
        return np.diff(counts[first_choices])

    def create_policy_mask(self, policy: IntArray) -> BoolArray:
        """Return flags that select the choice of `policy` in each node where it is not NONE."""
        allowed = np.zeros(self.graph.choice_count, bool)
        allowed[policy[policy != NONE]] = True
        return allowed

    def select_first_choices(self, choices: BoolArray) -> Int32Array:
        """Return for each node its first choice that the flags `choices` select, or NONE."""
        policy, indices = np.full(self.node_count, NONE, np.int32), np.flatnonzero(choices)
        nodes, first_positions = np.unique(self.choice_nodes[indices], return_index=True)
        policy[nodes] = indices[first_positions]
        return policy

    def _search(
        self, targets: BoolArray, allowed: BoolArray | bool, required_counts: Int32Array
    ) -> ReachabilityResult:
        is_allowed = self.is_nonterminal[self.choice_nodes] & allowed
        search = BackwardSearch(targets, is_allowed, required_counts)
        call_compiled(_search_backward, self, search)
        witnesses, is_reached = np.asarray(search.witness), np.asarray(search.is_reached).view(bool)
        distances = np.asarray(search.distance), np.asarray(search.choice_distance)
        return ReachabilityResult(targets | (witnesses != NONE), is_reached, witnesses, *distances)


class BackwardSearch:
    """The working memory of one search."""

    queue: Int32Buffer
    target_count: int

    # By node.
    required_count: Int32Buffer
    """How many more of its allowed choices must be reached for the node to be reached."""
    witness: Int32Buffer
    distance: Int32Buffer

    # By choice.
    is_allowed: Int8Buffer
    is_reached: Int8Buffer
    choice_distance: Int32Buffer

    def __init__(self, targets: BoolArray, allowed: BoolArray, required_counts: Int32Array) -> None:
        self.queue = np.argsort(~targets, kind="stable").astype(np.int32).data
        self.target_count, self.is_allowed = int(targets.sum()), allowed.data
        self.required_count = np.where(targets, 0, required_counts).data
        self.witness = np.full(len(targets), NONE, np.int32).data
        reserve_buffers(self, len(allowed), "is_reached", "choice_distance")
        reserve_buffers(self, len(targets), "distance")


def _reverse_edges(graph: TransitionGraph, reverse: ReverseGraph) -> int:
    """Counting-sort the edges by target. Node n has its count at n + 2, and its cursor at n + 1."""
    for edge in range(graph.edge_count):
        reverse.first_source[graph.target[edge] + 2] += 1
    for node in range(graph.node_count):
        reverse.first_source[node + 2] += reverse.first_source[node + 1]
    for choice in range(graph.choice_count):
        for edge in range(graph.first_edge[choice], graph.first_edge[choice + 1]):
            reverse.source[reverse.first_source[graph.target[edge] + 1]] = choice
            reverse.first_source[graph.target[edge] + 1] += 1
    return 0


def _search_backward(reverse: ReverseGraph, search: BackwardSearch) -> int:
    """Run a 0-1 breadth-first search with a circular queue.

    A chance node adds no distance and goes to the front, since the number of chance nodes in a step
    depends on the order in which the events are declared.
    """
    head, length = 0, search.target_count
    while length > 0:
        node = search.queue[head]
        head, length = (head + 1 if head + 1 < reverse.node_count else 0), length - 1
        for index in range(reverse.first_source[node], reverse.first_source[node + 1]):
            choice = reverse.source[index]
            if not search.is_reached[choice]:
                distance, source = search.distance[node], reverse.choice_node[choice]
                search.is_reached[choice], search.choice_distance[choice] = 1, distance
                search.required_count[source] -= search.is_allowed[choice]
                if search.is_allowed[choice] and search.required_count[source] == 0:
                    if reverse.is_chance_node[source]:
                        head = (head if head > 0 else reverse.node_count) - 1
                        search.queue[head], search.distance[source] = source, distance
                    else:
                        search.queue[(head + length) % reverse.node_count] = source
                        search.distance[source] = distance + 1
                    search.witness[source], length = choice, length + 1
    return 0
