"""Recompute what the graph omits at the nodes that a policy visits: reward parts and invariants."""

import numpy as np

from ..core.buffers import Float64Buffer, Int8Buffer, Int32Buffer, Int64Buffer
from ..core.plant import Plant
from ..core.state import State
from ..core.stepper import (
    COMMAND_APPLY_ACTION,
    COMMAND_EVALUATE_STEP,
    COMMAND_RUN_STAGE,
    run_command,
)
from ..core.support.sampling import advance_enumeration, begin_enumeration
from ..core.variables import NONE
from ..jit.engine import create_engine
from ..jit.loops import call_compiled, generate_chunk_ranges, reserve_buffers
from ..policies.episodes import begin_tracing
from ..state_space.graph import TransitionGraph
from ..state_space.state_table import StateTable, unpack_state
from ..storage.arrays import IntArray
from .flow import ProbabilityFlow

_FLAGS_PER_BYTE = 7
"""The sign bit stays clear, because the bytes are signed."""


class Attribution:
    """The expected reward parts and the violated invariants under a probability flow."""

    nodes: Int32Buffer
    part_count: int
    part_totals: Float64Buffer
    """The expected reward of an episode, by part."""
    check_count: int
    row_bytes: int
    violations: Int8Buffer
    """For each of `nodes`, a row with a bit for each check that fails when a step ends there."""
    saved_slots: Int64Buffer

    def __init__(self, plant: Plant, graph: TransitionGraph, flow: ProbabilityFlow) -> None:
        metadata = plant.metadata
        self.nodes = flow.get_visited_nodes().data
        self.part_count, self.check_count = len(metadata.reward_parts), len(metadata.checks)
        self.row_bytes = -(-self.check_count // _FLAGS_PER_BYTE)
        reserve_buffers(self, self.part_count, "part_totals")
        reserve_buffers(self, self.row_bytes * len(self.nodes), "violations")
        reserve_buffers(self, metadata.variable_slot_count, "saved_slots")
        engine = create_engine(plant)
        for start, stop in generate_chunk_ranges(len(self.nodes)):
            call_compiled(replay_nodes, engine, graph.table, graph, flow, self, start, stop)

    def get_violating_nodes(self, check: int) -> IntArray:
        """Return the visited nodes in which the invariant with index `check` fails."""
        byte, bit = divmod(check, _FLAGS_PER_BYTE)
        column = np.asarray(self.violations)[byte :: self.row_bytes]
        return np.compress(column >> bit & 1 != 0, self.nodes)


def replay_nodes(
    state: State,
    table: StateTable,
    graph: TransitionGraph,
    flow: ProbabilityFlow,
    attribution: Attribution,
    start: int,
    stop: int,
) -> int:
    """Run the model at `attribution.nodes[start:stop]`, weighting each node by its flow."""
    for index in range(start, stop):
        node = attribution.nodes[index]
        tag = unpack_state(state, table, node)
        choice, departures = flow.chosen[node], flow.departures[node]
        if tag > 1:
            # A chance node runs its stages up to the first one that has several outcomes.
            for stage in range(graph.stage_count - (tag >> 1), graph.stage_count):
                if add_outcomes(state, attribution, COMMAND_RUN_STAGE, stage, departures) > 1:
                    break
            continue
        if flow.arrivals[node] > 0.0:
            begin_tracing(state, attribution.part_count)
            state.has_failed = tag
            run_command(state, COMMAND_EVALUATE_STEP, 0)
            add_reward_parts(state, attribution, flow.arrivals[node])
            for check in range(attribution.check_count):
                byte = index * attribution.row_bytes + check // _FLAGS_PER_BYTE
                is_violated = int(not state.invariant_results[check])
                attribution.violations[byte] |= is_violated << check % _FLAGS_PER_BYTE
        if departures > 0.0 and choice != NONE and graph.action[choice] < state.action_count:
            add_outcomes(state, attribution, COMMAND_APPLY_ACTION, graph.action[choice], departures)
    return 0


def add_outcomes(
    state: State, attribution: Attribution, command: int, argument: int, weight: float
) -> int:
    """Add the reward parts of each outcome of `command`, and return the number of outcomes.

    `state` is left in the last outcome.
    """
    for slot in range(state.variable_slot_count):
        attribution.saved_slots[slot] = state.ints[slot]
    outcome_count = 0
    begin_enumeration(state)
    while True:
        begin_tracing(state, attribution.part_count)
        run_command(state, command, argument)
        add_reward_parts(state, attribution, weight * state.probability)
        outcome_count += 1
        if not advance_enumeration(state):
            return outcome_count
        for slot in range(state.variable_slot_count):
            state.ints[slot] = attribution.saved_slots[slot]


def add_reward_parts(state: State, attribution: Attribution, weight: float) -> None:
    """Add `weight` times the reward parts of the last command to the totals."""
    for part in range(attribution.part_count):
        attribution.part_totals[part] += weight * state.reward_parts[part]
