"""Check a model in all of its reachable states, and analyze its controller exactly."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..core.plant import Plant
from ..core.variables import NONE
from ..decisions.table import (
    DecisionTable,
    build_decision_table,
    exceeds_node_limit,
    explore_closed_loop,
)
from ..decisions.verdicts import NO_ACTION, Verdict
from ..envs.trace import Trace
from ..policies.policy import Policy
from ..solver import solve_graph
from ..solver.solution import Solution, select_choices
from ..solver.undiscounted import DivergenceError
from ..state_space.exploration import MAX_NODES, needs_wait_actions, translate_memory_error
from ..state_space.graph import TransitionGraph
from ..storage.arrays import BoolArray, IntArray
from ..storage.errors import ModelError, format_names
from ..storage.progress import ProgressCallback, ignore_progress
from ..storage.text import format_count
from .exact_statistics import ExactStatistics, compute_exact_statistics
from .findings import NO_STATISTICS_REASON, Finding, VerificationResult
from .paths import ShortestPaths, replay_path
from .reachability import ReachabilityAnalysis
from .state_counts import StateCounts


def verify(
    plant: Plant,
    policy: Policy | None = None,
    solution: Solution | None = None,
    max_nodes: int = MAX_NODES,
    progress: ProgressCallback[str] = ignore_progress,
) -> VerificationResult:
    """Find a model's hazards and unused elements, and its controller's exact episode statistics.

    Args:
        plant: The plant, with its parameters and any shield.
        policy: A policy for the controller to follow. Its own plant then replaces `plant`.
        solution: The solution of `plant`, if the caller has it, so that it is not solved again.
        max_nodes: The largest transition graph to enumerate.
        progress: Receives a description of each phase.

    Raises:
        ModelError: `policy` does not fit `plant` or is given under the objective "horizon", or the
            states cannot be enumerated.
    """
    has_controller = plant.metadata.task.objective != "horizon"
    if policy is not None:
        if not has_controller:
            raise ModelError(f"{NO_STATISTICS_REASON} Verify the model without a policy.")
        policy.validate_layout(plant.metadata)
        plant = policy.plant
    if solution is None or needs_wait_actions(plant):
        solution, graph = None, explore_closed_loop(plant, max_nodes, progress)
    else:
        graph = solution.graph
    if not has_controller:
        with translate_memory_error(plant):
            verifier = _Verifier(plant, graph, progress)
            findings = [*verifier.find_hazards(), *verifier.find_unused_elements(None)]
        return verifier.build_result(findings, None, None)
    table = build_decision_table(plant, policy, graph, progress)
    with suppress(DivergenceError):
        # The table's values are already optimal unless the model has failures or unbounded draws.
        solution = solution or solve_graph(plant, graph, progress, initial_values=table.values)
    with translate_memory_error(plant):
        progress("checking")
        verifier = _Verifier(plant, graph, progress)
        findings = [
            *verifier.find_hazards(),
            *verifier.find_controller_interventions(table, has_policy=policy is not None),
            *verifier.find_unused_elements(solution),
        ]
        is_state = verifier.reachability.is_state
        controller_statistics = policy_statistics = verifier.compute_statistics(
            table.episode_choices, is_state, is_optimal=policy is None
        )
        if policy is not None:
            policy_statistics = verifier.compute_statistics(*select_choices(policy, graph))
    return verifier.build_result(findings, policy_statistics, controller_statistics)


class _Verifier:
    """Turns the reachability analysis of a graph into findings with example traces."""

    def __init__(
        self, plant: Plant, graph: TransitionGraph, progress: ProgressCallback[str]
    ) -> None:
        self._plant, self._metadata, self._graph = plant, plant.metadata, graph
        self._progress = progress
        self.reachability = ReachabilityAnalysis(graph)
        self._choice_nodes = self.reachability.reverse_graph.choice_nodes

    def find_hazards(self) -> Iterator[Finding]:
        """Yield the findings that hold under every policy."""
        reachability = self.reachability
        failing_choices = reachability.episode_risk.choices
        for kind, states, onward_choices in (
            ("unrecoverable", reachability.is_unrecoverable, None),
            ("uncertain", reachability.is_uncertain, None),
            ("doomed", reachability.is_doomed, failing_choices),
            ("unavoidable", reachability.has_unavoidable_risk, failing_choices),
            ("dead_end", reachability.is_dead_end, None),
        ):
            if states.any():
                counts = StateCounts(self._plant, self._graph, states).violation_counts
                details = _describe_counts(self._metadata.checks, np.asarray(counts), "fails in")
                example = self._trace_example(states, onward_choices)
                yield Finding.from_kind(kind, int(states.sum()), details, *example)
        if (states := reachability.can_fail_after_success).any():
            example = self._trace_closed_loop_failure(states)
            yield Finding.from_kind("fails_after_success", int(states.sum()), {}, *example)
        risky_choices = reachability.risky_choices & reachability.is_acting[self._choice_nodes]
        if (states := reachability.find_states_with(risky_choices)).any():
            counts_by_action = self._count_by_action(risky_choices)
            details = _describe_counts(self._metadata.actions, counts_by_action, "is risky in")
            if (
                risky_in_episode := reachability.find_states_with(risky_choices & failing_choices)
            ).any():
                example = self._trace_example(risky_in_episode, failing_choices)
            else:
                example = self._trace_closed_loop_failure(states)
            yield Finding.from_kind("risky", int(states.sum()), details, *example)

    def find_controller_interventions(
        self, table: DecisionTable, has_policy: bool
    ) -> Iterator[Finding]:
        """Yield the findings on where the controller stops, degrades or overrules a policy."""
        verdicts = table.verdicts
        flags_by_kind = {
            "too_risky": np.isin(verdicts, (Verdict.RISKS_FAILURE, Verdict.RISKS_VIOLATION)),
            "seeks_failure": table.seeks_failure & (verdicts < Verdict.UNRECOVERABLE),
            "degraded": verdicts == Verdict.DEGRADED,
            "overruled": table.overruled,
        }
        for kind, flags in flags_by_kind.items():
            if (states := flags & self.reachability.is_acting).any():
                yield Finding.from_kind(kind, int(states.sum()), {}, *self._trace_example(states))
        if not has_policy and exceeds_node_limit(self._graph):
            yield Finding.from_kind("too_large", int(self.reachability.is_state.sum()), {})

    def find_unused_elements(self, solution: Solution | None) -> Iterator[Finding]:
        """Yield the findings on actions, values and invariants that never matter."""
        actions, reachability = self._metadata.actions, self.reachability
        counts = StateCounts(self._plant, self._graph, reachability.is_state)
        is_ever_valid = self._count_by_action(reachability.is_state[self._choice_nodes]) > 0
        has_effect = np.asarray(counts.has_effect) > 0
        never_valid = {
            actions[action]: "; or ".join(counts.list_rejection_reasons(action))
            for action in np.flatnonzero(~is_ever_valid).tolist()
        }
        yield Finding.from_kind("never_valid", len(never_valid), never_valid)
        is_declared = np.array(actions) != NO_ACTION
        yield _build_name_finding("no_effect", actions, is_ever_valid & is_declared & ~has_effect)
        if solution:
            optimal_choices = (
                solution.find_optimal_choices() & reachability.is_acting[self._choice_nodes]
            )
            is_never_best = has_effect & (self._count_by_action(optimal_choices) == 0)
            yield _build_name_finding("never_best", actions, is_never_best)
        unreached = dict(self._find_unreached_values())
        yield Finding.from_kind("never_reached", len(unreached), unreached)
        yield _build_name_finding("never_binding", self._metadata.checks, ~counts.is_binding)

    def compute_statistics(
        self, chosen: IntArray, has_own_action: BoolArray, is_optimal: bool = False
    ) -> ExactStatistics:
        """Return the statistics of the choices `chosen`, with a shortest failing episode if any."""
        reverse_graph = self.reachability.reverse_graph
        statistics = compute_exact_statistics(
            self._plant, reverse_graph, chosen, has_own_action, is_optimal, self._progress
        )
        if not statistics.failure:
            return statistics
        starts = np.flatnonzero(self._graph.get_column("start_weight"))
        dead_end_starts = starts[self._graph.choice_counts[starts] == 0]
        if len(dead_end_starts):
            trace = replace(self._replay_path(int(dead_end_starts[0]), []), ending="failure")
        else:
            policy_choices = reverse_graph.create_policy_mask(chosen)
            paths = ShortestPaths(self._graph, starts, reverse_graph.is_nonterminal, policy_choices)
            trace = self._replay_path(*paths.get_failure_path())
        return replace(statistics, trace=trace)

    def build_result(
        self,
        findings: list[Finding],
        policy: ExactStatistics | None,
        controller: ExactStatistics | None,
    ) -> VerificationResult:
        """Return the result with the statistics, and those of `findings` that count anything."""
        return VerificationResult(
            states=int(self.reachability.is_state.sum()),
            triggered=int(self.reachability.is_triggered.sum()),
            findings=[finding for finding in findings if finding.count],
            policy=policy,
            controller=controller,
        )

    def _count_by_action(self, choices: BoolArray) -> IntArray:
        """Return for each action how many of `choices` take it."""
        action_count = len(self._metadata.actions)
        counts = np.bincount(self._graph.choice_actions[choices], minlength=action_count)
        return counts[:action_count]

    def _find_unreached_values(self) -> Iterator[tuple[str, str]]:
        table = self._graph.table
        keys = table.rows[self.reachability.is_state]
        for variable in self._metadata.variables:
            if (domain := variable.domain).kind == "name":
                is_reached = np.isin(domain.codes, table.layout.fields[variable.slot].read(keys))
                if unreached_names := np.array(domain.names)[~is_reached].tolist():
                    yield variable.name, f"never {format_names(unreached_names)}"

    @cached_property
    def _failure_free_paths(self) -> ShortestPaths:
        origins = np.arange(self._graph.initial_node_count)
        return ShortestPaths(self._graph, origins, ~self.reachability.is_failed)

    @cached_property
    def _all_paths(self) -> ShortestPaths:
        origins = np.arange(self._graph.initial_node_count)
        return ShortestPaths(self._graph, origins, np.ones(self._graph.node_count, bool))

    def _trace_closed_loop_failure(self, states: BoolArray) -> tuple[Trace, int]:
        reachability = self.reachability
        onward_choices = reachability.closed_loop_risk.choices & reachability.closed_loop_choices
        return self._trace_example(states, onward_choices, ~reachability.is_failed)

    def _trace_example(
        self,
        states: BoolArray,
        onward_choices: BoolArray | None = None,
        is_expandable: BoolArray | None = None,
    ) -> tuple[Trace, int]:
        """Return a trace to the nearest of `states`, and the number of steps that reach it.

        The path to that state passes through a failure only if every path does. With
        `onward_choices`, the trace continues by those to a failure, through the nodes that are
        `is_expandable`: by default, the nonterminal ones.
        """
        paths = self._failure_free_paths
        if paths.find_nearest(states) == NONE:
            paths = self._all_paths
        node = paths.find_nearest(states)
        origin, edges = paths.get_path(node)
        trace = self._replay_path(origin, edges)
        reached_after = len(trace.steps)
        if onward_choices is not None:
            if is_expandable is None:
                is_expandable = self.reachability.reverse_graph.is_nonterminal
            onward_paths = ShortestPaths(
                self._graph, np.array([node]), is_expandable, onward_choices
            )
            trace = self._replay_path(origin, edges + onward_paths.get_failure_path()[1])
        return trace, reached_after

    def _replay_path(self, origin: int, edges: list[int]) -> Trace:
        return replay_path(self._plant, self._graph, origin, edges)


def _describe_counts(names: list[str], state_counts: IntArray, verb: str) -> dict[str, str]:
    """Return a phrase for each name with a nonzero count, the highest count first."""
    ranked = sorted(zip(names, state_counts.tolist(), strict=True), key=lambda item: -item[1])
    return {name: f"{verb} {format_count(count, 'state')}" for name, count in ranked if count}


def _build_name_finding(kind: str, names: list[str], flags: BoolArray) -> Finding:
    details = {names[index]: "" for index in np.flatnonzero(flags)}
    return Finding.from_kind(kind, int(flags.sum()), details)
