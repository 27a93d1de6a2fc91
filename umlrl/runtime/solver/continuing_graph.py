"""Convert a transition graph to one without terminal nodes, in which episodes restart."""

import numpy as np

from ..core.buffers import get_buffer
from ..core.state import EPISODE_RUNNING
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..storage.arrays import Int32Array
from ..storage.errors import ModelError


class ContinuingGraph(TransitionGraph):
    """A read-only view of a graph, in which a step that ends an episode leads to a new start.

    Such a step passes through the restart node, an added chance node. That node and its choice are
    the last ones, so all others keep their indices. No edge leads to a node without choices.
    """

    def __init__(self, graph: TransitionGraph) -> None:
        vars(self).update(vars(graph))
        self._order = np.append(np.int32(graph.node_count), graph.sweep_order)
        status, state_rewards = graph.get_column("termination"), graph.get_column("state_reward")
        is_chance, has_choices = status == CHANCE_NODE, graph.choice_counts > 0
        start_weights = graph.get_column("start_weight") * has_choices
        if not len(starts := np.flatnonzero(start_weights)):
            raise ModelError(
                f"No start state of {graph.metadata.name} has a valid action, so no step is "
                "taken and the average reward is undefined."
            )

        targets = np.append(np.asarray(graph.target)[: graph.edge_count], starts.astype(np.int32))
        labels = np.append(np.asarray(graph.label)[: graph.edge_count], starts.astype(np.int32))
        is_terminal = ~(has_choices & (is_chance | (status == EPISODE_RUNNING)))
        final_edges = np.flatnonzero(is_terminal[targets[: graph.edge_count]])
        # The step earns the reward of its terminal node, and not that of the next start.
        final_rewards = graph.rewards[labels[final_edges]] + state_rewards[targets[final_edges]]
        self.reward = get_buffer(
            np.concatenate((graph.rewards, final_rewards, -state_rewards[starts]))
        )
        old_probabilities = np.asarray(graph.probability)[: graph.label_count]
        start_probabilities = start_weights[starts] / start_weights.sum()
        new_probabilities = np.append(old_probabilities[labels[final_edges]], start_probabilities)
        self.probability = get_buffer(np.append(old_probabilities, new_probabilities))
        self.label_count = len(self.reward)
        new_edges = np.append(final_edges, np.arange(graph.edge_count, len(targets)))
        labels[new_edges] = np.arange(graph.label_count, self.label_count)
        targets[final_edges] = graph.node_count
        self.target, self.label, self.edge_count = targets.data, labels.data, len(targets)

        self.node_count, self.choice_count = graph.node_count + 1, graph.choice_count + 1
        self.max_out_degree = max(graph.max_out_degree, len(starts))
        first_choices = np.asarray(graph.first_choice)[: self.node_count]
        self.first_choice = np.append(first_choices, np.int32(self.choice_count)).data
        first_edges = np.asarray(graph.first_edge)[: self.choice_count]
        self.first_edge = np.append(first_edges, np.int32(self.edge_count)).data
        self.action = np.append(graph.choice_actions, np.int32(0)).data
        self.state_reward = get_buffer(np.append(state_rewards, 0.0))
        statuses = np.where(np.append(is_chance, True), CHANCE_NODE, EPISODE_RUNNING)
        self.termination = statuses.astype(np.int8).data

    @property
    def sweep_order(self) -> Int32Array:
        """The restart node, followed by the sweep order of the original graph."""
        return self._order
