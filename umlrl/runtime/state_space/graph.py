"""Store a model's transitions as a sparse graph, with a node for each row of a state table.

A state node has a choice (a state-action pair) for each valid action, and a choice has an edge for
each outcome. A tick is stored stage by stage, since n events have 2**n joint outcomes but only 2n
separate ones: between two states lie chance nodes, with one choice each. A node's tag is twice the
number of remaining stages, plus 1 if the step has failed. The tag of a state node is therefore 0.
"""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.buffers import Float64Buffer, Int8Buffer, Int32Buffer
from ..core.metadata import MdpMetadata
from ..core.state import EPISODE_TIMEOUT, State
from ..core.stepper import COMMAND_EVALUATE_STEP, run_command
from ..core.support.sampling import SPLITMIX_GAMMA
from ..jit.loops import reserve_buffers
from ..storage.arrays import BoolArray, FloatArray, Int32Array, IntArray
from .state_table import StateTable

CHANCE_NODE = EPISODE_TIMEOUT + 1
"""The `termination` of a node in the middle of a step."""

NODE_BYTES = 22
LABEL_CACHE_SIZE = 1 << 14

_NODE_BUFFERS = "state_reward", "termination", "is_safe", "start_weight", "first_choice"


class TransitionGraph:
    """Nodes, choices and edges in compressed rows. A sampling learner's graph has no edges.

    Attributes:
        table: The state and tag of each node.
        initial_node_count: The number of leading nodes from which the exploration started.
    """

    stage_count: int
    node_count: int
    """The number of the table's rows whose nodes are expanded."""
    choice_count: int
    edge_count: int
    choice_capacity: int
    edge_capacity: int
    label_capacity: int
    max_out_degree: int
    """The largest edge count of a choice."""

    # By node.
    state_reward: Float64Buffer
    """The reward of a step for ending in the node."""
    termination: Int8Buffer
    is_safe: Int8Buffer
    start_weight: Float64Buffer
    """Proportional to the probability that an episode starts in the node."""
    first_choice: Int32Buffer

    # By choice.
    action: Int32Buffer
    first_edge: Int32Buffer

    # By edge.
    target: Int32Buffer
    label: Int32Buffer
    """The index of the edge's probability and reward. Sharing these halves a graph's size."""

    # By label.
    label_count: int
    probability: Float64Buffer
    reward: Float64Buffer
    label_cache: Int32Buffer
    """The most recent label for each hash of a probability and a reward."""

    def __init__(self, metadata: MdpMetadata, is_binned: bool = False) -> None:
        self.metadata, self.table = metadata, StateTable.from_metadata(metadata, is_binned)
        self.stage_count, self.action_count = metadata.stage_count, len(metadata.actions)
        self.node_count = self.choice_count = self.edge_count = 0
        self.max_out_degree = self.initial_node_count = 0
        self.label_count = 1  # Label 0 has probability 0, so it matches no edge.
        self.choice_capacity = self.edge_capacity = self.label_capacity = 0
        reserve_buffers(self, LABEL_CACHE_SIZE, "label_cache")
        reserve_buffers(self, 0, *_NODE_BUFFERS)
        self.grow()

    def grow(self, node_count: int = 1, edge_count: int = 0) -> None:
        """Reserve `node_count` more nodes with their choices, and `edge_count` more edges."""
        table = self.table
        while table.size + node_count > table.capacity:
            table.grow(table.capacity * (4 if table.capacity < 1 << 20 else 2))
        if len(self.termination) <= table.capacity:
            reserve_buffers(self, table.capacity + 1, *_NODE_BUFFERS)
        if (size := self.choice_count + node_count * self.action_count + 1) > self.choice_capacity:
            self.choice_capacity = _choose_capacity(size)
            reserve_buffers(self, self.choice_capacity + 1, "action", "first_edge")
        if (size := self.edge_count + edge_count + 1) > self.edge_capacity:
            self.edge_capacity = _choose_capacity(size)
            reserve_buffers(self, self.edge_capacity, "target", "label")
        if (size := self.label_count + edge_count) > self.label_capacity:
            self.label_capacity = capacity = _choose_capacity(size)
            reserve_buffers(self, capacity, "probability", "reward", used_count=self.label_count)

    @property
    def byte_count(self) -> int:
        """The memory in use."""
        transition_bytes = 8 * (self.choice_count + self.edge_count) + 16 * self.label_count
        return self.table.byte_count + NODE_BYTES * self.table.size + transition_bytes

    @property
    def rewards(self) -> FloatArray:
        """The reward of each label, which includes 0."""
        return np.asarray(self.reward)[: self.label_count]

    def get_column(self, name: str) -> NDArray[Any]:
        """Return a view of the node buffer `name`, for the expanded nodes."""
        return np.asarray(getattr(self, name))[: self.node_count]

    @property
    def tags(self) -> IntArray:
        """The tag of each node."""
        return self.table.rows[:, 0] & self.table.tag_mask

    @property
    def is_state(self) -> BoolArray:
        """Whether each node is a state node, and not a chance node or a failed step."""
        return np.logical_not(self.tags)

    @property
    def choice_actions(self) -> Int32Array:
        """The action of each choice."""
        return np.asarray(self.action)[: self.choice_count]

    @property
    def choice_counts(self) -> Int32Array:
        """The number of choices of each node."""
        return np.diff(np.asarray(self.first_choice)[: self.node_count + 1])

    @property
    def choice_nodes(self) -> Int32Array:
        """The node of each choice."""
        return np.repeat(np.arange(self.node_count, dtype=np.int32), self.choice_counts)

    @property
    def sweep_order(self) -> Int32Array:
        """The nodes, ordered so that each chance node precedes its predecessors.

        Within a stage the newest nodes come first, since values propagate toward the start.
        """
        nodes, tags = np.arange(self.node_count - 1, -1, -1, dtype=np.int32), self.tags[::-1]
        stages = np.where(tags > 1, tags, tags.max() + 1).astype(np.min_scalar_type(tags.max() + 1))
        return nodes[np.argsort(stages, kind="stable")]

    def find_waiting_choices(self) -> BoolArray:
        """Return whether each choice waits: with `noAction`, or with action `action_count`."""
        is_no_action = (self.choice_actions == 0) & self.metadata.task.idle
        is_waiting: BoolArray = is_no_action | (self.choice_actions == self.action_count)
        return is_waiting & self.is_state[self.choice_nodes]


def restrict_edges(graph: TransitionGraph, is_kept: BoolArray) -> TransitionGraph:
    """Return a read-only view of a complete `graph` with only the edges that `is_kept` selects."""
    restricted, new_indices = copy(graph), count_preceding(is_kept)
    restricted.first_edge = new_indices[np.asarray(graph.first_edge)[: graph.choice_count + 1]].data
    restricted.target = np.asarray(graph.target)[: graph.edge_count][is_kept].data
    restricted.label = np.asarray(graph.label)[: graph.edge_count][is_kept].data
    restricted.edge_count = int(new_indices[-1])
    return restricted


def restrict_choices(graph: TransitionGraph, is_kept: BoolArray) -> TransitionGraph:
    """Return a read-only view of a complete `graph` with only the selected choices, renumbered."""
    edge_counts = np.diff(np.asarray(graph.first_edge)[: graph.choice_count + 1])
    restricted = restrict_edges(graph, np.repeat(is_kept, edge_counts))
    new_indices = count_preceding(is_kept)
    first_choice = np.asarray(graph.first_choice)[: graph.node_count + 1]
    restricted.first_choice = new_indices[first_choice].data
    restricted.first_edge = np.asarray(restricted.first_edge)[np.append(is_kept, True)].data
    restricted.action = graph.choice_actions[is_kept].data
    restricted.choice_count = int(new_indices[-1])
    return restricted


def count_preceding(flags: BoolArray) -> Int32Array:
    """Return the number of set `flags` before each index, and finally their total."""
    counts = np.zeros(len(flags) + 1, np.int32)
    np.cumsum(flags, out=counts[1:])
    return counts


def _choose_capacity(size: int) -> int:
    # Growing copies a buffer, while unused capacity costs no memory. So it grows in large steps.
    return size * (8 if size < 1 << 23 else 2)


def evaluate_node(state: State, graph: TransitionGraph, has_failed: int) -> None:
    """Evaluate `state`, and store the results in the next node. `state.reward` is preserved."""
    reward = state.reward
    state.reward = 0.0
    state.has_failed = has_failed
    graph.termination[graph.node_count] = run_command(state, COMMAND_EVALUATE_STEP, 0)
    graph.state_reward[graph.node_count] = state.reward
    graph.is_safe[graph.node_count] = state.is_safe
    state.reward = reward


def add_valid_choices(state: State, graph: TransitionGraph) -> None:
    """Append a choice for each valid action of `state`, whose mask must be current."""
    choice = graph.choice_count
    for action in range(state.action_count):
        graph.action[choice] = action
        choice += state.mask[action]
    graph.choice_count = choice


def intern_label(graph: TransitionGraph, probability: float, reward: float) -> int:
    """Return a label with `probability` and `reward`, reusing a cached one if it matches."""
    label_hash = int(min(probability * 1e9 + abs(reward) * 7654321.0, 1e18)) * SPLITMIX_GAMMA >> 40
    bucket = label_hash & LABEL_CACHE_SIZE - 1
    label = graph.label_cache[bucket]
    if graph.probability[label] != probability or graph.reward[label] != reward:
        label = graph.label_cache[bucket] = graph.label_count
        graph.probability[label], graph.reward[label] = probability, reward
        graph.label_count += 1
    return label


def finish_node(graph: TransitionGraph) -> None:
    """Complete the next node, whose choices are those that were appended since the last call."""
    graph.node_count += 1
    graph.first_choice[graph.node_count] = graph.choice_count
