"""Compute the probability that an episode reaches a set of states, for several sets at once."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from ..core.buffers import Float64Buffer, Int8Buffer, Int32Buffer
from ..core.state import EPISODE_RUNNING
from ..jit.loops import call_compiled, generate_chunk_ranges, reserve_buffers
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..storage.arrays import IntArray
from ..storage.progress import ProgressCallback
from .flow import NEGLIGIBLE_PROBABILITY, ProbabilityFlow

SETS_PER_PASS = 8
"""A node's numbers then fill one cache line, and are added with vector instructions."""


class HittingFlow:
    """For each node and set, the probability of being there without having reached the set."""

    nodes: Int32Buffer
    node_count: int
    rows: Int32Buffer
    """For each visited node, its index in `nodes`."""
    is_member: Int8Buffer
    current: Float64Buffer
    arrived: Float64Buffer
    probabilities: Float64Buffer
    remaining: float

    def __init__(
        self, graph: TransitionGraph, nodes: IntArray, node_sets: Sequence[IntArray]
    ) -> None:
        # An extra last row absorbs the negligible probability that leaves the visited nodes.
        rows = np.full(graph.node_count, len(nodes), np.int32)
        rows[nodes] = np.arange(len(nodes))
        self.nodes, self.node_count, self.rows = nodes.data, len(nodes), rows.data
        reserve_buffers(self, (len(nodes) + 1) * SETS_PER_PASS, "is_member", "current", "arrived")
        reserve_buffers(self, SETS_PER_PASS, "probabilities")
        start_weights = graph.get_column("start_weight")[nodes]
        for column, members in enumerate(node_sets):
            np.asarray(self.is_member)[rows[members] * SETS_PER_PASS + column] = 1
            np.asarray(self.current)[column::SETS_PER_PASS][:-1] = start_weights
        self.remaining = 1.0


def compute_hitting_probabilities(
    graph: TransitionGraph,
    flow: ProbabilityFlow,
    node_sets: Sequence[IntArray],
    progress: ProgressCallback[str],
) -> list[float]:
    """Return for each set of visited nodes the probability that some step ends in it."""
    nodes = flow.get_visited_nodes()
    probabilities: list[float] = []
    for batch in batched(node_sets, SETS_PER_PASS, strict=False):
        hitting = HittingFlow(graph, nodes, batch)
        for start, stop in generate_chunk_ranges(graph.metadata.task.horizon):
            call_compiled(propagate_sets, graph, flow, hitting, stop - start)
            progress(f"invariant {len(probabilities) + 1:,} of {len(node_sets):,}: {stop:,} steps")
            if hitting.remaining <= NEGLIGIBLE_PROBABILITY:
                break
        probabilities += np.minimum(hitting.probabilities[: len(batch)], 1.0).tolist()
    return probabilities


def propagate_sets(
    graph: TransitionGraph, flow: ProbabilityFlow, hitting: HittingFlow, step_count: int
) -> int:
    """Advance `hitting` by `step_count` steps, or until the remaining probability is negligible."""
    for _ in range(step_count):
        for index in range(hitting.node_count):
            leave_row(graph, flow, hitting, index)
        hitting.remaining = 0.0
        for index in range(hitting.node_count):
            if graph.termination[hitting.nodes[index]] != CHANCE_NODE:
                end_row_step(graph, hitting, index)
        if hitting.remaining <= NEGLIGIBLE_PROBABILITY:
            break
    return 0


def leave_row(
    graph: TransitionGraph, flow: ProbabilityFlow, hitting: HittingFlow, index: int
) -> None:
    """Distribute the probabilities in the row `index` over the edges of its choice."""
    row, node, current = index * SETS_PER_PASS, hitting.nodes[index], hitting.current
    if graph.termination[node] == CHANCE_NODE:
        for cell in range(row, row + SETS_PER_PASS):
            current[cell], hitting.arrived[cell] = hitting.arrived[cell], 0.0
    total = 0.0
    for column in range(SETS_PER_PASS):
        total += current[row + column]
    if total > 0.0 and flow.departures[node] > 0.0:
        choice = flow.chosen[node]
        for edge in range(graph.first_edge[choice], graph.first_edge[choice + 1]):
            target, probability = graph.target[edge], graph.probability[graph.label[edge]]
            target_row = hitting.rows[target] * SETS_PER_PASS
            for column in range(SETS_PER_PASS):
                hitting.arrived[target_row + column] += probability * current[row + column]
    for column in range(SETS_PER_PASS):
        current[row + column] = 0.0


def end_row_step(graph: TransitionGraph, hitting: HittingFlow, index: int) -> None:
    """Absorb the probabilities that arrived in the row `index`, for the sets that contain it."""
    for column in range(SETS_PER_PASS):
        cell = index * SETS_PER_PASS + column
        mass, hitting.arrived[cell] = hitting.arrived[cell], 0.0
        if hitting.is_member[cell]:
            hitting.probabilities[column] += mass
        elif graph.termination[hitting.nodes[index]] == EPISODE_RUNNING:
            hitting.current[cell] = mass
            hitting.remaining += mass
