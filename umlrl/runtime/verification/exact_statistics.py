"""Compute the exact episode statistics of a policy."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.plant import Plant
from ..envs.trace import Trace
from ..policies.statistics import PolicyStatistics, RecoveryStatistics, ViolationStatistics
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..state_space.reachability import ReverseGraph
from ..storage.arrays import BoolArray, IntArray
from ..storage.progress import ProgressCallback
from .attribution import Attribution
from .flow import NEGLIGIBLE_PROBABILITY, ProbabilityFlow, compute_flow
from .hitting import compute_hitting_probabilities
from .recovery import find_worst_recovery


@dataclass(frozen=True)
class ExactStatistics(PolicyStatistics[float]):
    """The quantities that `evaluate` estimates, over episodes that are truncated at the horizon."""

    optimal: bool
    """Whether no policy was given, so that the controller takes its own best actions."""
    success: float
    failure: float
    truncated: float
    stopped: float
    """The probability that the controller stops the plant where `noAction` is not valid."""
    steps: float
    unknown_steps: float
    """The mean number of steps in which the first valid action replaces a missing one."""
    trace: Trace | None
    """A shortest episode that fails."""


def compute_exact_statistics(
    plant: Plant,
    reverse_graph: ReverseGraph,
    chosen: IntArray,
    has_own_action: BoolArray,
    is_optimal: bool,
    progress: ProgressCallback[str],
) -> ExactStatistics:
    """Return the statistics, without a trace, of the policy that takes the choices `chosen`.

    `has_own_action` flags the states in which the policy selected that choice itself.
    """
    graph, metadata = reverse_graph.graph, plant.metadata
    flow = compute_flow(graph, chosen, progress)
    is_chance_node = graph.get_column("termination") == CHANCE_NODE
    state_departures = np.where(is_chance_node, 0.0, flow.departures)
    step_count, attribution = float(state_departures.sum()), Attribution(plant, graph, flow)
    per_step = 1 / step_count if step_count else 0.0
    part_rewards = (np.asarray(attribution.part_totals) * per_step).tolist()
    violations = _compute_violations(graph, flow, attribution, per_step, progress)
    is_triggered = (state_departures > 0.0) & (graph.get_column("is_safe") == 0)
    return ExactStatistics(
        optimal=is_optimal,
        success=flow.success,
        failure=flow.failure,
        truncated=_drop_negligible(flow.running),
        stopped=flow.stopped,
        steps=step_count,
        unknown_steps=float(state_departures.sum(where=~has_own_action)),
        trace=None,
        has_success=metadata.task.until == "safe",
        invariants=dict(zip(metadata.checks, violations, strict=True)),
        recovery=_compute_recovery(reverse_graph, flow, is_triggered) if flow.triggers else None,
        reward_parts=dict(zip(metadata.reward_parts, part_rewards, strict=True)),
    )


def _drop_negligible(probability: float) -> float:
    return probability if probability > NEGLIGIBLE_PROBABILITY else 0.0


def _compute_violations(
    graph: TransitionGraph,
    flow: ProbabilityFlow,
    attribution: Attribution,
    per_step: float,
    progress: ProgressCallback[str],
) -> list[ViolationStatistics[float]]:
    node_sets = [attribution.get_violating_nodes(check) for check in range(attribution.check_count)]
    nonempty_sets = [nodes for nodes in node_sets if len(nodes)]
    probabilities = iter(compute_hitting_probabilities(graph, flow, nonempty_sets, progress))
    return [
        ViolationStatistics(
            min(float(np.asarray(flow.arrivals)[nodes].sum()) * per_step, 1.0),
            next(probabilities) if len(nodes) else 0.0,
        )
        for nodes in node_sets
    ]


def _compute_recovery(
    reverse_graph: ReverseGraph, flow: ProbabilityFlow, is_triggered: BoolArray
) -> RecoveryStatistics[float]:
    tick = reverse_graph.graph.metadata.task.tick
    worst_steps = find_worst_recovery(reverse_graph, np.asarray(flow.chosen), is_triggered)
    return RecoveryStatistics(
        triggers_per_episode=flow.triggers,
        mean_seconds=tick * flow.recovery_steps / flow.recoveries if flow.recoveries else None,
        worst_seconds=tick * worst_steps if math.isfinite(worst_steps) else None,
        is_unbounded=worst_steps == math.inf,
        failure_share=flow.failed_triggers / flow.triggers,
        truncated_share=_drop_negligible(flow.open_triggers) / flow.triggers,
    )
