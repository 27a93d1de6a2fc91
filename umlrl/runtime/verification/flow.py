"""Propagate the probability of each node under a policy, step by step up to the horizon."""

import numpy as np

from ..core.buffers import Float64Buffer, Int32Buffer
from ..core.state import EPISODE_FAILURE, EPISODE_RUNNING, EPISODE_SUCCESS
from ..core.variables import NONE
from ..jit.loops import call_compiled, generate_chunk_ranges, reserve_buffers
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..storage.arrays import IntArray
from ..storage.progress import ProgressCallback, ignore_progress

NEGLIGIBLE_PROBABILITY = 1e-15
"""The running probability below which propagation stops."""

FLOW_MASS, FLOW_TRIGGERED, FLOW_AGE, FLOW_WIDTH = range(4)
"""The columns of a node: a probability, its part in a recovery, and that times its steps."""


class ProbabilityFlow:
    """The probability of being at each node, and expected counts over an episode so far."""

    order: Int32Buffer
    chosen: Int32Buffer
    current: Float64Buffer
    arrived: Float64Buffer
    """FLOW_WIDTH numbers for each node: at the start of the step, and as accumulated during it."""
    departures: Float64Buffer
    arrivals: Float64Buffer
    """The expected number of times that an episode leaves each node, and ends a step there."""
    running: float
    success: float
    failure: float
    stopped: float
    triggers: float
    recoveries: float
    recovery_steps: float
    failed_triggers: float
    open_triggers: float

    def __init__(self, graph: TransitionGraph, chosen: IntArray) -> None:
        self.order = graph.sweep_order[::-1].copy().data
        self.chosen = np.ascontiguousarray(chosen, np.int32).data
        reserve_buffers(self, FLOW_WIDTH * graph.node_count, "current", "arrived")
        reserve_buffers(self, graph.node_count, "departures", "arrivals")
        current = np.asarray(self.current).reshape(-1, FLOW_WIDTH)
        current[:, FLOW_MASS] = weights = graph.get_column("start_weight")
        current[:, FLOW_TRIGGERED] = weights * (graph.get_column("is_safe") == 0)
        self.running, self.triggers = 1.0, float(current[:, FLOW_TRIGGERED].sum())
        self.success = self.failure = self.recoveries = self.recovery_steps = 0.0
        self.failed_triggers = self.open_triggers = self.stopped = 0.0

    def get_visited_nodes(self) -> IntArray:
        """Return the nodes that episodes visit, with each chance node after its predecessors."""
        order = np.asarray(self.order)
        return np.compress(np.add(self.departures, self.arrivals)[order] > 0.0, order)


def compute_flow(
    graph: TransitionGraph, chosen: IntArray, progress: ProgressCallback[str] = ignore_progress
) -> ProbabilityFlow:
    """Return the flow over a whole episode in which each node takes its choice of `chosen`."""
    flow = ProbabilityFlow(graph, chosen)
    for start, stop in generate_chunk_ranges(graph.metadata.task.horizon):
        call_compiled(propagate_flow, graph, flow, stop - start)
        progress(f"following the policy: {stop:,} steps")
        if flow.running <= NEGLIGIBLE_PROBABILITY:
            break
    return flow


def propagate_flow(graph: TransitionGraph, flow: ProbabilityFlow, step_count: int) -> int:
    """Advance `flow` by `step_count` steps, or until the running probability is negligible."""
    for _ in range(step_count):
        for index in range(graph.node_count):
            node = flow.order[index]
            if graph.termination[node] == CHANCE_NODE and flow.arrived[FLOW_WIDTH * node] > 0.0:
                for cell in range(FLOW_WIDTH * node, FLOW_WIDTH * node + FLOW_WIDTH):
                    flow.current[cell], flow.arrived[cell] = flow.arrived[cell], 0.0
            if flow.current[FLOW_WIDTH * node] > 0.0:
                leave_node(graph, flow, node)
        flow.running = flow.open_triggers = 0.0
        for node in range(graph.node_count):
            if flow.arrived[FLOW_WIDTH * node] > 0.0:
                end_step(graph, flow, node)
        if flow.running <= NEGLIGIBLE_PROBABILITY:
            break
    return 0


def leave_node(graph: TransitionGraph, flow: ProbabilityFlow, node: int) -> None:
    """Distribute the probability at `node` over the edges of its choice."""
    row, choice, current = FLOW_WIDTH * node, flow.chosen[node], flow.current
    mass, triggered, age = current[row], current[row + FLOW_TRIGGERED], current[row + FLOW_AGE]
    current[row] = current[row + FLOW_TRIGGERED] = current[row + FLOW_AGE] = 0.0
    if choice == NONE and graph.first_choice[node] < graph.first_choice[node + 1]:
        flow.stopped += mass
        return
    if choice == NONE:  # The episode has started in a dead end.
        flow.failure += mass
        flow.failed_triggers += triggered
        return
    flow.departures[node] += mass
    if graph.termination[node] != CHANCE_NODE:
        age += triggered
    for edge in range(graph.first_edge[choice], graph.first_edge[choice + 1]):
        target, probability = graph.target[edge], graph.probability[graph.label[edge]]
        flow.arrived[FLOW_WIDTH * target] += probability * mass
        flow.arrived[FLOW_WIDTH * target + FLOW_TRIGGERED] += probability * triggered
        flow.arrived[FLOW_WIDTH * target + FLOW_AGE] += probability * age


def end_step(graph: TransitionGraph, flow: ProbabilityFlow, node: int) -> None:
    """Account for the probability with which a step ends in the state `node`."""
    row, arrived, termination = FLOW_WIDTH * node, flow.arrived, graph.termination[node]
    mass, triggered, age = arrived[row], arrived[row + FLOW_TRIGGERED], arrived[row + FLOW_AGE]
    arrived[row] = arrived[row + FLOW_TRIGGERED] = arrived[row + FLOW_AGE] = 0.0
    flow.arrivals[node] += mass
    if not graph.is_safe[node]:
        flow.triggers += mass - triggered
        triggered = mass
    elif termination != EPISODE_FAILURE:
        flow.recoveries += triggered
        flow.recovery_steps += age
        triggered = age = 0.0
    if termination == EPISODE_RUNNING:
        flow.current[row], flow.current[row + FLOW_TRIGGERED] = mass, triggered
        flow.current[row + FLOW_AGE] = age
        flow.running += mass
        flow.open_triggers += triggered
    elif termination == EPISODE_SUCCESS:
        flow.success += mass
    else:
        flow.failure += mass
        flow.failed_triggers += triggered
