"""Tabulate the decision function over the states that a plant can reach."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..core.metadata import MdpMetadata
from ..core.plant import Plant
from ..core.state import EPISODE_FAILURE, EPISODE_SUCCESS
from ..core.variables import NONE
from ..envs.trace import SupportsAction
from ..policies.policy import Policy, UnknownStateError
from ..solver import enumerate_states
from ..state_space.exploration import needs_wait_actions, translate_memory_error
from ..state_space.graph import TransitionGraph, restrict_choices
from ..state_space.reachability import ReverseGraph
from ..state_space.state_table import unpack_state
from ..storage.arrays import BoolArray, FloatArray, IntArray
from ..storage.errors import ModelError
from ..storage.progress import ProgressCallback, ignore_progress
from .synthesis import ControllerSynthesis
from .verdicts import NO_ACTION, STATUSES, Status, Verdict
from .violations import find_violating_actions

MAX_NODES = 10_000_000
"""The largest graph on which the decision function is computed, for all of its consumers.

It is below the solver's limit, since a running plant waits for the controller's first answer.
"""


@dataclass(frozen=True)
class DecisionTable:
    """An action and a status for each state of `graph`. Arrays are indexed by node."""

    plant: Plant
    graph: TransitionGraph
    action_names: list[str]
    actions: IntArray
    """An index into `action_names`, or NONE where the plant is stopped or the node is no state."""
    verdicts: IntArray
    chosen: IntArray
    """The choices by which states are valued. A stopped plant waits in them, if it can."""
    values: FloatArray
    overruled: BoolArray
    """The states in which a given policy has no action, or another one."""
    seeks_failure: BoolArray
    """The states in which the rewards make an avoidable failure preferable to continuing."""

    @property
    def episode_choices(self) -> IntArray:
        """`chosen`, with NONE where the plant is stopped and `noAction` is not valid."""
        is_waiting = np.append(self.graph.find_waiting_choices(), False)[self.chosen]
        is_halted = self.graph.is_state & (self.actions == NONE) & ~is_waiting
        return np.where(is_halted, NONE, self.chosen)

    @property
    def statuses(self) -> IntArray:
        """An index into STATUSES."""
        return (np.minimum(self.verdicts, Verdict.UNRECOVERABLE) - 1).astype(np.int8)

    def find_states(self, status: Status) -> BoolArray:
        """Flag the states that have `status`."""
        return self.graph.is_state & np.equal(self.statuses, STATUSES.index(status))

    def get_action(self, node: int) -> str | None:
        """Return the name of the action in `node`, or None if the plant is stopped there."""
        return None if self.actions[node] == NONE else self.action_names[self.actions[node]]


def exceeds_node_limit(graph: TransitionGraph) -> bool:
    """Return whether `graph` is too large for the controller to enumerate."""
    return graph.node_count > MAX_NODES


def is_known_to_be_enumerable(metadata: MdpMetadata) -> bool:
    """Return whether the variables' ranges alone show that the states can be enumerated."""
    domains = [variable.domain for variable in metadata.variables]
    if metadata.enumeration_obstacle or any(domain.kind == "real" for domain in domains):
        return False
    bit_count = sum(
        domain.width * math.log2(domain.bounds[1] - domain.bounds[0] + 1) for domain in domains
    )
    return bit_count + math.log2(metadata.stage_count + 1) <= math.log2(MAX_NODES)


def require_stationary_objective(metadata: MdpMetadata) -> None:
    """Raise ModelError if the best action depends on the steps left, which a plant never counts."""
    if metadata.task.objective == "horizon":
        raise ModelError(
            f'{metadata.name} has no controller, because with objective="horizon" the best action '
            "depends on the steps left in an episode, and a controller runs without episodes. "
            "Run its policy with `simulate`, `evaluate` or `policy.action`, or set the objective "
            'to "discounted" or "average".'
        )


def explore_closed_loop(
    plant: Plant, max_nodes: int, progress: ProgressCallback[str]
) -> TransitionGraph:
    """Return the graph of reachable states, in which the plant can wait in every safe state."""
    return enumerate_states(plant, max_nodes, progress, waits=needs_wait_actions(plant))


def build_decision_table(
    plant: Plant,
    policy: SupportsAction | None = None,
    graph: TransitionGraph | None = None,
    progress: ProgressCallback[str] = ignore_progress,
) -> DecisionTable:
    """Compute the decision function of `plant`.

    Args:
        plant: The plant, with its parameters and any shield.
        policy: Its actions are taken wherever they are valid and keep a safe state reachable.
        graph: The result of `explore_closed_loop`, if the caller has it.
        progress: Receives a description of each phase.

    Raises:
        StateSpaceTooLargeError: The graph has more than MAX_NODES nodes.
        ModelError: The states cannot be enumerated for another reason, or the objective is
            "horizon".
    """
    require_stationary_objective(plant.metadata)
    metadata, action_count = plant.metadata, len(plant.metadata.actions)
    graph = graph or explore_closed_loop(plant, MAX_NODES, progress)
    with translate_memory_error(plant):
        # Where waiting is not a valid action, its choice has the index after the last action.
        names = [*metadata.actions, NO_ACTION]
        is_state = graph.is_state
        choice_nodes = graph.choice_nodes
        choice_actions = graph.choice_actions
        termination = graph.get_column("termination")
        is_violating = find_violating_actions(plant, graph.table, choice_nodes, choice_actions)
        can_act = termination != EPISODE_SUCCESS
        is_allowed = ~is_violating & (graph.find_waiting_choices() | can_act[choice_nodes])
        policy_actions = _query_policy(policy, plant, graph)
        is_preferred = (policy_actions[choice_nodes] == choice_actions) & is_state[choice_nodes]

        synthesis = ControllerSynthesis(plant, restrict_choices(graph, is_allowed), names, progress)
        preferred = np.full(graph.node_count, NONE, np.int32)
        preferred[choice_nodes[is_preferred & is_allowed]] = np.flatnonzero(
            is_preferred[is_allowed]
        )
        restricted_chosen, verdicts = synthesis.select_choices(preferred)
        seeks_failure = synthesis.find_failure_seeking(restricted_chosen)
        chosen = np.append(np.flatnonzero(is_allowed), NONE)[restricted_chosen].astype(np.int32)

        if is_violating.any():
            reached = ReverseGraph(graph).search_exists(verdicts == Verdict.MONITORING)
            verdicts[reached.nodes & (verdicts == Verdict.UNRECOVERABLE)] = Verdict.RISKS_VIOLATION
        # A running plant that has no choice left waits, even if `idle="false"` has no such action.
        actions = np.append(choice_actions, action_count)[chosen]
        actions[actions == action_count] = names.index(NO_ACTION)
        actions[~is_state | (verdicts >= Verdict.UNRECOVERABLE)] = NONE
        is_deciding = can_act & (termination != EPISODE_FAILURE) & (actions != NONE)
        overruled = is_deciding & (actions != policy_actions) & (policy is not None)
        lacks_choice = (chosen == NONE) & (graph.choice_counts > 0)
        chosen = np.where(lacks_choice, graph.get_column("first_choice"), chosen)
    may_wait = metadata.task.until == "safe" or (actions == action_count).any()
    if metadata.task.idle or not may_wait:
        names.pop()
    return DecisionTable(
        plant, graph, names, actions, verdicts, chosen, synthesis.values, overruled, seeks_failure
    )


def _query_policy(policy: SupportsAction | None, plant: Plant, graph: TransitionGraph) -> IntArray:
    """Return the action of `policy` for each node, or NONE."""
    if isinstance(policy, Policy):
        return policy.select_actions(graph)
    actions = np.full(graph.node_count, NONE, np.int32)
    if policy is not None:
        state, metadata = plant.create_state(), plant.metadata
        indices = {name: index for index, name in enumerate(metadata.actions)}
        for node in np.flatnonzero(graph.is_state).tolist():
            unpack_state(state, graph.table, node)
            with suppress(UnknownStateError):
                name = policy.action(state.read_values(metadata.variables))
                actions[node] = indices.get(name, NONE)
    return actions
