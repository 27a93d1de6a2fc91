"""Find a policy's worst recovery time: its longest path through triggered states."""

import math

import numpy as np

from ..core.buffers import Float64Buffer, Int8Buffer, Int32Buffer, get_buffer
from ..core.state import EPISODE_FAILURE
from ..core.variables import NONE
from ..jit.loops import call_compiled
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..state_space.reachability import ReverseGraph
from ..storage.arrays import BoolArray, IntArray


class LongestPaths:
    """A topological sort back from the nodes that end a recovery, under the choices `chosen`."""

    chosen: Int32Buffer
    is_final: Int8Buffer
    """Whether a recovery ends at a node: it is a safe state or a failure."""
    queue: Int32Buffer
    final_count: int
    pending_edges: Int32Buffer
    """How many of a node's edges lead to nodes that are not sorted yet."""
    lengths: Float64Buffer
    """The largest number of steps from a node to a safe state, or -inf if none is reached."""

    def __init__(self, graph: TransitionGraph, chosen: IntArray) -> None:
        termination = graph.get_column("termination")
        is_final = (termination == EPISODE_FAILURE) | (termination != CHANCE_NODE) & (
            graph.get_column("is_safe") != 0
        )
        self.chosen, self.is_final = chosen.data, is_final.data
        self.queue = np.argsort(~is_final, kind="stable").astype(np.int32).data
        self.final_count = int(is_final.sum())
        first_edge = np.asarray(graph.first_edge)
        edge_counts = np.where(chosen == NONE, 0, first_edge[chosen + 1] - first_edge[chosen])
        self.pending_edges = edge_counts.astype(np.int32).data
        self.lengths = get_buffer(np.full(graph.node_count, -math.inf))


def find_worst_recovery(
    reverse_graph: ReverseGraph, chosen: IntArray, is_origin: BoolArray
) -> float:
    """Return the most steps from a triggered state in `is_origin` to a safe one, with no horizon.

    The result is inf if a cycle of triggered states can be entered, and -inf if every path fails.
    """
    paths = LongestPaths(reverse_graph.graph, chosen)
    call_compiled(sort_paths, reverse_graph.graph, reverse_graph, paths)
    if np.asarray(paths.pending_edges)[is_origin].any():
        return math.inf
    return float(np.asarray(paths.lengths)[is_origin].max(initial=-math.inf))


def sort_paths(graph: TransitionGraph, reverse_graph: ReverseGraph, paths: LongestPaths) -> int:
    """Fill `paths.lengths`. The nodes that can enter a cycle keep their pending edges."""
    head, tail = 0, paths.final_count
    while head < tail:
        node = paths.queue[head]
        length = paths.lengths[node]
        if paths.is_final[node]:
            length = -math.inf if graph.termination[node] == EPISODE_FAILURE else 0.0
        head += 1
        for entry in range(reverse_graph.first_source[node], reverse_graph.first_source[node + 1]):
            source_node = reverse_graph.choice_node[reverse_graph.source[entry]]
            if paths.chosen[source_node] == reverse_graph.source[entry]:
                is_state = graph.termination[source_node] != CHANCE_NODE
                paths.lengths[source_node] = max(paths.lengths[source_node], length + is_state)
                paths.pending_edges[source_node] -= 1
                if paths.pending_edges[source_node] == 0 and not paths.is_final[source_node]:
                    paths.queue[tail] = source_node
                    tail += 1
    return 0
