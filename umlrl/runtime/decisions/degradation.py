"""Soft goals: where they cannot all hold, lead the plant to the greatest total goal weight."""

import numpy as np

from ..core.buffers import Float64Buffer, Int32Buffer
from ..core.plant import Plant
from ..core.state import EPISODE_FAILURE, State
from ..core.stepper import COMMAND_EVALUATE_STATE, run_command
from ..core.variables import NONE
from ..jit.engine import create_engine
from ..jit.loops import call_compiled, reserve_buffers
from ..state_space.graph import CHANCE_NODE, TransitionGraph, restrict_edges
from ..state_space.reachability import ReverseGraph
from ..state_space.state_table import StateTable, unpack_state
from ..storage.arrays import BoolArray, FloatArray, IntArray
from .selection import ChoiceSelector
from .valuation import Valuation


class GoalWeights:
    """The buffers of `read_goal_weights`."""

    nodes: Int32Buffer
    node_count: int
    weights: Float64Buffer

    def __init__(self, nodes: IntArray) -> None:
        self.nodes, self.node_count = nodes.astype(np.int32).data, len(nodes)
        reserve_buffers(self, len(nodes), "weights")


def read_goal_weights(state: State, table: StateTable, result: GoalWeights) -> int:
    """Fill `result.weights` with the goal weight of each of `result.nodes`."""
    for index in range(result.node_count):
        unpack_state(state, table, result.nodes[index])
        run_command(state, COMMAND_EVALUATE_STATE, 0)
        result.weights[index] = state.goal_weight
    return 0


def compute_goal_weights(plant: Plant, graph: TransitionGraph) -> FloatArray:
    """Return each state's total weight of soft goals that hold; -1 if another invariant fails."""
    nodes = np.flatnonzero(_find_operating_states(graph))
    result, weights = GoalWeights(nodes), np.full(graph.node_count, -1.0)
    call_compiled(read_goal_weights, create_engine(plant), graph.table, result)
    # Single precision makes sums of the same weights in another order compare equal.
    weights[nodes] = np.asarray(result.weights).astype(np.float32)
    return weights


def compute_weight_losses(returns: Valuation, weights: FloatArray) -> FloatArray:
    """Rank choices by the goal weight served over time, so that mandatory goals recover first."""
    rewards = np.where(weights < 0, -1.0, weights / (1.0 + np.abs(weights)))
    valuation = returns.with_state_rewards_only(rewards * returns.graph.is_state)
    return valuation.compute_losses(*valuation.compute_optimal_values())


def select_degraded_choices(
    selector: ChoiceSelector, weights: FloatArray, wait_choices: IntArray, risk_losses: FloatArray
) -> tuple[BoolArray, IntArray]:
    """Flag the degraded states, and return the choices that lead them to the greatest weight.

    A state is degraded if actions alone cannot make it safe, so the controller serves the goals
    that it can while it waits for a repair. A state of the greatest weight takes its choice of
    `wait_choices`, which may be NONE.
    """
    graph = selector.reverse_graph.graph
    is_operating = _find_operating_states(graph)
    reverse_graph = ReverseGraph(_keep_likeliest_events(graph))
    selector = selector.with_graph(reverse_graph)
    is_safe = is_operating & (graph.get_column("is_safe") != 0)
    is_assigned = reverse_graph.search_exists(is_safe).nodes
    is_degraded = np.zeros(graph.node_count, bool)
    chosen = np.full(graph.node_count, NONE, np.int32)
    while (best_weight := weights[~is_assigned].max(initial=-1.0)) >= 0:
        targets = ~is_assigned & (weights == best_weight)
        allowed = ~is_assigned[reverse_graph.choice_nodes]
        selected = selector.select_toward(targets, risk_losses, allowed)
        chosen = np.where(targets, wait_choices, np.maximum(chosen, selected))
        is_degraded |= targets | (selected != NONE)
        is_assigned |= is_degraded
    return is_degraded & is_operating, chosen


def _find_operating_states(graph: TransitionGraph) -> BoolArray:
    is_failed: BoolArray = graph.get_column("termination") == EPISODE_FAILURE
    return graph.is_state & ~is_failed


def _keep_likeliest_events(graph: TransitionGraph) -> TransitionGraph:
    """Return the graph in which each event has only its most probable outcomes."""
    first_edges = np.asarray(graph.first_edge)[: graph.choice_count + 1]
    probabilities = np.asarray(graph.probability)[np.asarray(graph.label)[: graph.edge_count]]
    edge_counts = np.diff(first_edges)
    highest = np.repeat(np.maximum.reduceat(probabilities, first_edges[:-1]), edge_counts)
    is_event = graph.get_column("termination")[graph.choice_nodes] == CHANCE_NODE
    return restrict_edges(graph, ~np.repeat(is_event, edge_counts) | (probabilities == highest))
