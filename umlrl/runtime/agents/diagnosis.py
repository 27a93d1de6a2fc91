"""Diagnose why a learned policy falls short of the exact optimum."""

import math

import numpy as np

from ..core.state import format_state
from ..core.variables import NONE
from ..policies.policy import Policy
from ..policies.table import TablePolicy
from ..solver.solution import Solution, select_choices
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..state_space.state_table import unpack_state
from ..storage.arrays import BoolArray, FloatArray
from ..verification.flow import ProbabilityFlow, compute_flow
from .settings import Settings

RARE_PROBABILITY = 1e-3
"""Per step. An outcome that is rarer barely moves a running average before it is forgotten."""


def diagnose_shortfall(policy: Policy, solution: Solution, value: float, settings: Settings) -> str:
    """Return sentences on how far `policy`, whose mean value is `value`, falls short, and why."""
    graph = solution.graph
    summary = (
        f"The learned policy's mean value is {value:.6g}, where {solution.mean_value:.6g} "
        "is possible."
    )
    if graph.metadata.task.objective == "horizon":  # The flows below need a stationary policy.
        cause = "It must learn an action for each state and each value of steps_left."
        return f"{summary} {_describe_other_discount(settings, graph) or cause}"
    chosen, is_own = select_choices(policy, graph)
    flow, is_optimal = compute_flow(graph, chosen), solution.find_optimal_choices()
    is_suboptimal = graph.is_state & (chosen != NONE) & ~is_optimal[chosen]
    departures = np.where(is_suboptimal, flow.departures, 0.0)
    node = int(departures.argmax())
    if not departures.any():
        return f"{summary} The loss arises only after the horizon, where episodes are truncated."
    cause = (
        _describe_other_discount(settings, graph)
        or _describe_merged_states(policy, solution, is_optimal, departures)
        or _describe_rare_outcome(solution, flow, solution.mean_value - value)
        or _describe_estimation_error(policy, bool(is_own[node]))
    )
    actions = [graph.metadata.actions[graph.action[c[node]]] for c in (chosen, solution.chosen)]
    example = f"It takes {actions[0]} instead of {actions[1]} at {_describe_node(solution, node)}."
    return f"{summary} {example} {cause}"


def _describe_node(solution: Solution, node: int) -> str:
    state = solution.plant.create_state()
    unpack_state(state, solution.graph.table, node)
    return format_state(state)


def _describe_other_discount(settings: Settings, graph: TransitionGraph) -> str:
    discount = graph.metadata.task.discount
    if graph.metadata.task.objective == "average":
        return (
            f"It was learned with gamma {settings.get_discount(graph.metadata.task):g}, which "
            "only approximates the average reward. Try a --gamma closer to 1, or more --steps."
        )
    if settings.gamma in (None, discount):
        return ""
    return f"It was learned with gamma {settings.gamma:g}, and the model's is {discount:g}."


def _describe_estimation_error(policy: Policy, was_visited: bool) -> str:
    if not isinstance(policy, TablePolicy):
        return "A network only approximates the values. Try another seed, or a larger --width."
    if was_visited:
        return "Its estimates of the actions' values are still inexact there."
    return "Training never visited that state."


def _describe_merged_states(
    policy: Policy, solution: Solution, is_optimal: BoolArray, departures: FloatArray
) -> str:
    """Describe a suboptimal row of a binned table whose states share no optimal action."""
    if not (isinstance(policy, TablePolicy) and policy.table.is_binned):
        return ""
    graph, rows = solution.graph, policy.find_rows(solution.graph)
    optimal_rows = rows[graph.choice_nodes[is_optimal]].astype(np.int64)
    optimal_actions = graph.choice_actions[is_optimal]
    pairs, pair_counts = np.unique(
        optimal_rows * graph.action_count + optimal_actions, return_counts=True
    )
    state_counts = np.bincount(rows + 1)
    pair_rows = pairs // graph.action_count
    consistent_rows = pair_rows[pair_counts == state_counts[pair_rows + 1]]
    conflicts = np.where((rows != NONE) & ~np.isin(rows, consistent_rows), departures, 0.0)
    if not conflicts.any():
        return ""
    node = int(conflicts.argmax())
    actions = graph.choice_actions[solution.chosen]
    other = int(((rows == rows[node]) & (actions != actions[node])).argmax())
    first, second = (
        f"{graph.metadata.actions[actions[index]]} at {_describe_node(solution, index)}"
        for index in (node, other)
    )
    return (
        f"One bin merges states that need different actions: {first}; and {second}. "
        "Give the Reals more bins in their @Range."
    )


def _describe_rare_outcome(
    solution: Solution, learned_flow: ProbabilityFlow, shortfall: float
) -> str:
    """Describe a rare reward that accounts for at least half of `shortfall`."""
    graph = solution.graph
    rewards, indices = np.unique(
        np.concatenate([graph.rewards, graph.get_column("state_reward")]), return_inverse=True
    )
    flows = learned_flow, compute_flow(graph, solution.chosen)
    learned, optimal = (np.bincount(indices, _count_rewards(graph, flow)) for flow in flows)
    ends_step = graph.get_column("termination") != CHANCE_NODE
    steps = max(np.asarray(flow.departures).sum(where=ends_step) for flow in flows)
    counts = np.maximum(learned, optimal)
    losses = np.where(counts < RARE_PROBABILITY * steps, (optimal - learned) * rewards, 0.0)
    index = int(losses.argmax())
    if math.isinf(shortfall) or losses[index] < shortfall / 2:
        return ""
    return (
        f"A rare outcome decides this: a reward of {rewards[index]:,.10g} in one of about "
        f"{1 / counts[index]:,.0f} episodes, which is too rare to be learned from samples."
    )


def _count_rewards(graph: TransitionGraph, flow: ProbabilityFlow) -> FloatArray:
    """Return how often an episode takes an edge with each label, and then arrives at each node."""
    is_chosen = np.asarray(flow.chosen)[graph.choice_nodes] == np.arange(graph.choice_count)
    choice_flows = np.asarray(flow.departures)[graph.choice_nodes] * is_chosen
    edge_counts = np.diff(np.asarray(graph.first_edge)[: graph.choice_count + 1])
    labels = np.asarray(graph.label)[: graph.edge_count]
    label_counts = np.bincount(labels, np.repeat(choice_flows, edge_counts), graph.label_count)
    probabilities = np.asarray(graph.probability)[: graph.label_count]
    return np.concatenate([label_counts * probabilities, flow.arrivals])
