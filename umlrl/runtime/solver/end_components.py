"""Decompose a transition graph into its maximal end components.

An end component is a strongly connected set of nodes, with choices that never leave the set. With
probability 1, every policy eventually stays in one.
"""

import numpy as np

from ..core.buffers import Int32Buffer
from ..core.variables import NONE
from ..jit.loops import call_compiled, reserve_buffers
from ..state_space.graph import TransitionGraph, restrict_choices
from ..state_space.reachability import ReverseGraph
from ..storage.arrays import Int32Array


class ComponentSearch:
    """The working memory of Tarjan's algorithm. All but `stack` are by node, and 0 is unset."""

    component: Int32Buffer
    visit_index: Int32Buffer
    low_link: Int32Buffer
    parent: Int32Buffer
    next_edge: Int32Buffer
    stack: Int32Buffer

    def __init__(self, node_count: int) -> None:
        names = "component", "visit_index", "low_link", "parent", "next_edge", "stack"
        reserve_buffers(self, node_count, *names)


def find_end_components(graph: TransitionGraph) -> tuple[TransitionGraph, Int32Array]:
    """Return `graph` with only the choices of its end components, and a label for each node.

    The nodes of one component share a label. Nodes outside all components keep no choice.
    """
    while True:
        call_compiled(_label_components, graph, search := ComponentSearch(graph.node_count))
        labels, edge_choices = np.asarray(search.component), list_edge_choices(graph)
        targets = np.asarray(graph.target)[: graph.edge_count]
        leaving_choices = edge_choices[labels[targets] != labels[graph.choice_nodes][edge_choices]]
        if not len(leaving_choices):
            return graph, labels
        is_kept, reverse = np.ones(graph.choice_count, bool), ReverseGraph(graph)
        is_kept[leaving_choices] = False
        is_kept &= ~reverse.search_forall(reverse.count_choices(is_kept) == 0, is_kept).choices
        graph = restrict_choices(graph, is_kept)


def list_edge_choices(graph: TransitionGraph) -> Int32Array:
    """Return the choice of each edge."""
    edge_counts = np.diff(np.asarray(graph.first_edge)[: graph.choice_count + 1])
    return np.repeat(np.arange(graph.choice_count, dtype=np.int32), edge_counts)


def _label_components(graph: TransitionGraph, search: ComponentSearch) -> int:
    """Label the strongly connected components, by Tarjan's algorithm without recursion."""
    visit_count = stack_size = 0
    for root in range(graph.node_count):
        node = NONE if search.visit_index[root] else root
        search.parent[root] = NONE
        while node != NONE:
            if not search.visit_index[node]:
                visit_count += 1
                search.visit_index[node] = search.low_link[node] = visit_count
                search.next_edge[node] = graph.first_edge[graph.first_choice[node]]
                search.stack[stack_size] = node
                stack_size += 1
            if search.next_edge[node] < graph.first_edge[graph.first_choice[node + 1]]:
                target = graph.target[search.next_edge[node]]
                if not search.visit_index[target]:
                    # The same edge is read again after the search returns from `target`.
                    search.parent[target] = node
                    node = target
                    continue
                if not search.component[target]:
                    search.low_link[node] = min(search.low_link[node], search.low_link[target])
                search.next_edge[node] += 1
                continue
            while search.low_link[node] == search.visit_index[node] and not search.component[node]:
                stack_size -= 1
                search.component[search.stack[stack_size]] = search.visit_index[node]
            node = search.parent[node]
    return 0
