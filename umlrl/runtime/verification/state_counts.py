"""Count violated invariants, rejected actions and effective actions over a set of states."""

import numpy as np

from ..core.buffers import Int8Buffer, Int32Buffer, Int64Buffer
from ..core.plant import Plant
from ..core.state import State
from ..core.stepper import COMMAND_EVALUATE_STATE, COMMAND_GET_REJECTION, run_command
from ..jit.engine import create_engine
from ..jit.loops import call_compiled, generate_chunk_ranges, reserve_buffers
from ..state_space.graph import TransitionGraph
from ..state_space.state_table import StateTable, unpack_state
from ..storage.arrays import BoolArray, IntArray


class StateCounts:
    """Statistics over the nodes of `graph` that `states` flags."""

    nodes: Int32Buffer
    check_count: int
    violation_counts: Int64Buffer
    """For each check, the number of states in which it fails."""
    slot_count: int
    code_count: int
    rejections: Int8Buffer
    """For each action, a flag for each rejection code. The lowest code is `-slot_count`."""
    has_effect: Int8Buffer
    """For each action, whether it ever changes the state or has a reward."""

    def __init__(self, plant: Plant, graph: TransitionGraph, states: BoolArray) -> None:
        metadata = self._metadata = plant.metadata
        self.nodes = np.flatnonzero(states).astype(np.int32).data
        self.check_count, self.slot_count = len(metadata.checks), len(metadata.slots)
        self.code_count = self.slot_count + len(metadata.rejection_messages)
        reserve_buffers(self, self.check_count, "violation_counts")
        reserve_buffers(self, len(metadata.actions) * self.code_count, "rejections")
        reserve_buffers(self, len(metadata.actions), "has_effect")
        engine = create_engine(plant)
        for start, stop in generate_chunk_ranges(len(self.nodes)):
            call_compiled(count_states, engine, graph.table, graph, self, start, stop)

    def list_rejection_reasons(self, action: int) -> list[str]:
        """Return the message of each reason for which `action` is rejected in some state."""
        codes = np.flatnonzero(self._rejection_matrix[action]) - self.slot_count
        return [self._metadata.describe_rejection(code) for code in codes.tolist()]

    @property
    def is_binding(self) -> BoolArray:
        """For each check, whether it ever fails or is the reason for rejecting an action."""
        # The rejection codes of the checks start at 1.
        check_columns = self._rejection_matrix[:, self.slot_count + 1 :][:, : self.check_count]
        return check_columns.any(axis=0) | (np.asarray(self.violation_counts) > 0)

    @property
    def _rejection_matrix(self) -> IntArray:
        return np.asarray(self.rejections).reshape(-1, self.code_count)


def count_states(
    state: State,
    table: StateTable,
    graph: TransitionGraph,
    counts: StateCounts,
    start: int,
    stop: int,
) -> int:
    """Add the states `counts.nodes[start:stop]` to `counts`."""
    for index in range(start, stop):
        node = counts.nodes[index]
        unpack_state(state, table, node)
        run_command(state, COMMAND_EVALUATE_STATE, 0)
        for check in range(counts.check_count):
            counts.violation_counts[check] += not state.invariant_results[check]
        for action in range(state.action_count):
            if not state.mask[action]:
                code = run_command(state, COMMAND_GET_REJECTION, action)
                counts.rejections[action * counts.code_count + counts.slot_count + code] = 1
        for choice in range(graph.first_choice[node], graph.first_choice[node + 1]):
            action = graph.action[choice]
            if action < state.action_count and not counts.has_effect[action]:
                counts.has_effect[action] = is_effective(table, graph, node, choice)
    return 0


def is_effective(table: StateTable, graph: TransitionGraph, node: int, choice: int) -> bool:
    """Return whether some outcome of `choice` changes the state of `node` or has a reward."""
    for edge in range(graph.first_edge[choice], graph.first_edge[choice + 1]):
        source, target = node * table.word_count, graph.target[edge] * table.word_count
        # An action that changes nothing leads to the same key, tagged with all stages remaining.
        difference = table.keys[source] ^ table.keys[target] ^ 2 * graph.stage_count
        for word in range(1, table.word_count):
            difference |= table.keys[source + word] ^ table.keys[target + word]
        if difference or graph.reward[graph.label[edge]]:
            return True
    return False
