"""Qualitative reachability: what can or must happen from each state, with no horizon."""

from functools import cached_property

import numpy as np

from ..core.buffers import Int32Buffer
from ..core.state import EPISODE_FAILURE, EPISODE_RUNNING, EPISODE_SUCCESS
from ..core.variables import NONE
from ..jit.loops import call_compiled, reserve_buffers
from ..state_space.graph import CHANCE_NODE, TransitionGraph
from ..state_space.reachability import ReachabilityResult, ReverseGraph
from ..storage.arrays import BoolArray


class ReachabilityAnalysis:
    """Flags over the nodes or the choices of a graph.

    A state is classified by the steps that leave it, so a terminal state has a class too.
    """

    def __init__(self, graph: TransitionGraph) -> None:
        self._graph, self.reverse_graph = graph, ReverseGraph(graph)
        termination = graph.get_column("termination")
        self._is_running: BoolArray = termination == EPISODE_RUNNING
        self._is_success: BoolArray = termination == EPISODE_SUCCESS
        self.is_failed: BoolArray = termination == EPISODE_FAILURE
        self.is_state = graph.is_state
        self.is_triggered: BoolArray = self.is_state & ~graph.get_column("is_safe").astype(np.bool_)
        is_start = graph.get_column("start_weight").astype(np.bool_)
        self.is_acting: BoolArray = self.is_state & (self._is_running | is_start)
        """The states in which some episode takes an action."""
        self._is_recovered = self.is_state & ~self.is_triggered & ~self.is_failed

    def find_states_with(self, choices: BoolArray) -> BoolArray:
        """Flag the states that have at least one of `choices`."""
        return self.is_state & self.reverse_graph.count_choices(choices).astype(np.bool_)

    @cached_property
    def is_unrecoverable(self) -> BoolArray:
        """The triggered states from which no safe state can be reached."""
        recovering_choices = self.reverse_graph.search_exists(self._is_recovered).choices
        return self.is_triggered & self.is_acting & ~self.find_states_with(recovering_choices)

    @property
    def is_uncertain(self) -> BoolArray:
        """The triggered states that can recover, but under no policy with probability 1."""
        reverse_graph, is_lost = self.reverse_graph, np.zeros(self._graph.node_count, bool)
        is_unfinished = ~self._is_recovered[reverse_graph.choice_nodes]
        recoverable = reverse_graph.search_exists(self._is_recovered)
        while (~recoverable.nodes & ~is_lost).any():
            is_lost = ~recoverable.nodes
            losing_choices = reverse_graph.search_forall(is_lost, is_unfinished).choices
            recoverable = reverse_graph.search_exists(self._is_recovered, ~losing_choices)
            recoverable.choices[losing_choices] = False
        is_certain = self.find_states_with(recoverable.choices)
        return self.is_triggered & self.is_acting & ~is_certain & ~self.is_unrecoverable

    @cached_property
    def episode_risk(self) -> ReachabilityResult:
        """The nodes and choices from which every policy may fail within the episode."""
        return self.reverse_graph.search_forall(self.is_failed)

    @cached_property
    def closed_loop_choices(self) -> BoolArray:
        """The choices that a controller can take. After a success it only waits."""
        return (
            self._graph.find_waiting_choices() | ~self._is_success[self.reverse_graph.choice_nodes]
        )

    @cached_property
    def closed_loop_risk(self) -> ReachabilityResult:
        """The nodes and choices from which every controller may fail, in this episode or later."""
        continued_graph = self.reverse_graph.continue_past_successes()
        return continued_graph.search_forall(self.is_failed, self.closed_loop_choices)

    @cached_property
    def risky_choices(self) -> BoolArray:
        """The choices that may lead to a failure, in states where another choice cannot.

        The closed loop is considered first and, where no choice is safe in it, the episode.
        """
        in_episode, in_closed_loop = self.episode_risk.choices, self.closed_loop_risk.choices
        choice_nodes = self.reverse_graph.choice_nodes
        is_action = self._graph.choice_actions < self._graph.action_count
        can_avoid_in_episode = self.find_states_with(is_action & ~in_episode)[choice_nodes]
        has_avoiding_choice = self.find_states_with(~in_closed_loop) & ~self._is_success
        can_avoid_always = has_avoiding_choice[choice_nodes]
        return is_action & (in_episode & can_avoid_in_episode | in_closed_loop & can_avoid_always)

    @property
    def can_fail_after_success(self) -> BoolArray:
        """The successes after which no controller can rule out a failure."""
        return self._is_success & self.closed_loop_risk.nodes

    @cached_property
    def is_doomed(self) -> BoolArray:
        """The states, other than failures, from which every policy fails with probability 1."""
        escaping_choices = self.reverse_graph.search_exists(~self.episode_risk.nodes).choices
        return self._can_act & ~self.find_states_with(escaping_choices)

    @property
    def has_unavoidable_risk(self) -> BoolArray:
        """The states from which every policy may fail, but that are not doomed."""
        return self._can_act & ~self.find_states_with(~self.episode_risk.choices) & ~self.is_doomed

    @property
    def is_dead_end(self) -> BoolArray:
        """The states, other than successes, that have no valid action or are absorbing."""
        graph, successors = self._graph, SoleSuccessors(self._graph)
        call_compiled(find_sole_successors, graph, successors)
        is_absorbing: BoolArray = self._is_running & np.equal(
            successors.nodes, np.arange(graph.node_count)
        )
        is_blocked: BoolArray = (graph.choice_counts == 0) & ~self._is_success
        return self.is_state & (is_absorbing | is_blocked)

    @property
    def _can_act(self) -> BoolArray:
        return self.is_acting & ~self.is_failed & self._graph.choice_counts.astype(np.bool_)


class SoleSuccessors:
    """The buffers of `find_sole_successors`."""

    order: Int32Buffer
    nodes: Int32Buffer
    """The state in which every step from or through a node ends, or NONE if there are several."""

    def __init__(self, graph: TransitionGraph) -> None:
        self.order = graph.sweep_order.data
        reserve_buffers(self, graph.node_count, "nodes")


def find_sole_successors(graph: TransitionGraph, successors: SoleSuccessors) -> int:
    """Fill `successors.nodes`."""
    for index in range(graph.node_count):
        node, sole_successor = successors.order[index], NONE
        first_edge = graph.first_edge[graph.first_choice[node]]
        for edge in range(first_edge, graph.first_edge[graph.first_choice[node + 1]]):
            target = graph.target[edge]
            end = successors.nodes[target] if graph.termination[target] == CHANCE_NODE else target
            sole_successor = end if edge == first_edge or end == sole_successor else NONE
        successors.nodes[node] = sole_successor
    return 0
