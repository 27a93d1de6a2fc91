"""Shape a policy with advice, which comes as one number for each choice: its support.

Belief-constraint fusion of a policy's probability p with an opinion multiplies the odds of p by
the odds of the support. So 0.5 is neutral, 0 rules a choice out, and 1 forces it.
"""

import math

import numpy as np

from ..core.buffers import Float64Buffer, get_buffer
from ..core.plant import Plant
from ..jit.engine import create_engine
from ..jit.loops import call_compiled
from ..state_space.graph import TransitionGraph
from ..storage.arrays import FloatArray
from .policy_gradient import update_softmax
from .tabular_learner import TabularLearner, update_greedy_choice
from .transition_batches import AdviceSource, compute_exact_support, estimate_support

MIN_PREFERENCE = -1000.0
"""A preference whose softmax probability underflows to 0."""

MAX_BATCH_CHOICES = 4096
"""The maximum number of choices whose transitions are sampled at once."""


class AdviceShaper:
    """Applies each piece of advice to each node of a learner exactly once."""

    def __init__(
        self, plant: Plant, graph: TransitionGraph, learner: TabularLearner, is_tabulated: bool
    ) -> None:
        self.plant, self.graph, self.learner = plant, graph, learner
        self._sources: list[AdviceSource] = []
        # Sampling uses a separate engine, so that it does not disturb the current episode.
        self._engine, self._is_tabulated = create_engine(plant), is_tabulated

    def add_advice(self, advice: AdviceSource) -> None:
        """Apply `advice` to the existing nodes, and record it for later ones."""
        self._apply_advice(advice, range(self.learner.shaped_node_count))
        self._sources.append(advice)
        self.shape_new_nodes()

    def shape_new_nodes(self) -> None:
        """Apply all advice to the nodes that were added since the last call."""
        nodes = range(self.learner.shaped_node_count, self.graph.node_count)
        for advice in self._sources:
            self._apply_advice(advice, nodes)
        # Each call has a high fixed cost, so a large table waits until it has grown by 1%.
        self.learner.next_shaping_node_count = nodes.stop + 1 + max(nodes.stop - 1000, 0) // 100

    def _apply_advice(self, advice: AdviceSource, nodes: range) -> None:
        exact = compute_exact_support(advice, self.plant) if self._is_tabulated and nodes else None
        size = 1 + (MAX_BATCH_CHOICES // self.graph.action_count if exact is None else len(nodes))
        for first in range(0, len(nodes), size):
            batch, support = nodes[first : first + size], exact
            if support is None:
                support = estimate_support(advice, self.plant, self._engine, self.graph, batch)
            buffer = SupportBuffer(support)
            call_compiled(shape_nodes, self.graph, self.learner, buffer, batch.start, batch.stop)


class SupportBuffer:
    """The support for each choice, starting at the first choice of the first node to shape."""

    values: Float64Buffer

    def __init__(self, values: FloatArray) -> None:
        self.values = get_buffer(np.ascontiguousarray(values, float))


def shape_nodes(
    graph: TransitionGraph,
    learner: TabularLearner,
    support: SupportBuffer,
    first_node: int,
    stop_node: int,
) -> int:
    """Fuse `support` with the nodes' softmax policy, or with their exploration in Q-learning."""
    offset = graph.first_choice[first_node]
    for node in range(first_node, stop_node):
        first, stop = graph.first_choice[node], graph.first_choice[node + 1]
        if first == stop:
            continue
        if learner.is_policy_gradient:
            update_softmax(graph, learner, node)
        elif node >= learner.shaped_node_count:
            for choice in range(first, stop):
                learner.probability[choice] = 1.0 / (stop - first)
        fuse_distribution(learner, support, offset, first, stop)
        for choice in range(first, stop):
            if learner.is_policy_gradient:
                probability = learner.probability[choice]
                learner.q[choice] = math.log(probability) if probability > 0.0 else MIN_PREFERENCE
            elif not learner.update_counts[choice]:
                # The optimistic value is an upper bound, so positive advice only breaks ties.
                bias = 2.0 * support.values[choice - offset] - 1.0
                learner.q[choice] += learner.value_range * min(bias, 1e-6 * bias)
        if not learner.is_policy_gradient:
            update_greedy_choice(graph, learner, node)
    learner.shaped_node_count = max(learner.shaped_node_count, stop_node)
    return 0


def fuse_distribution(
    learner: TabularLearner, support: SupportBuffer, offset: int, first: int, stop: int
) -> None:
    """Fuse and normalize the choices from `first` to `stop`, unless all of them are ruled out."""
    total = 0.0
    for choice in range(first, stop):
        total += fuse_probability(learner.probability[choice], support.values[choice - offset])
    if total > 0.0:
        for choice in range(first, stop):
            fused = fuse_probability(learner.probability[choice], support.values[choice - offset])
            learner.probability[choice] = fused / total


def fuse_probability(probability: float, support: float) -> float:
    """Return `probability` fused with `support`, or `support` if they conflict completely."""
    harmony = probability * support
    agreement = harmony + (1.0 - probability) * (1.0 - support)
    return harmony / agreement if agreement > 0.0 else support
