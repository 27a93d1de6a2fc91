"""Estimate the distance from a traversal to its next production step, ignoring later steps."""

from functools import cache
from typing import NamedTuple

from umlrl.workflows.domain import NodeSemantics
from umlrl.workflows.problem import STATE_IGNORED, AdaptationProblem, EditSite, ItemStates
from umlrl.workflows.traversal import TraversalAction, WorkflowTraversal

MAX_DISTANCE = 12
"""The distance to a step that is unreachable, or needs at least this many tasks."""


class LookaheadEstimate(NamedTuple):
    """A heuristic cost of reaching the next production step."""

    distance: int
    """The fewest auxiliary tasks after which the next step can run."""
    edit_count: int
    """The approximate number of edits, given the auxiliary tasks that already precede that step."""


class StepLookahead:
    """Computes estimates for a relaxed problem, with only the items that auxiliary tasks change."""

    def __init__(self, problem: AdaptationProblem) -> None:
        self.problem = problem
        self._mutable_items = {
            item
            for operand in problem.auxiliary_operands
            for item, required in operand.semantics.required_states.items()
            if required is None or operand.semantics.get_output_state(item, required) != required
        }
        self._get_estimate = cache(self._compute_estimate)
        self._get_distance = cache(self._compute_distance)

    def estimate_action(
        self, traversal: WorkflowTraversal, action: TraversalAction
    ) -> LookaheadEstimate:
        """Return the estimate for the state of `traversal` after `action`."""
        if action.violation:
            return LookaheadEstimate(MAX_DISTANCE, MAX_DISTANCE)
        site, sites, tasks = traversal.site, self.problem.sites, []
        if action.operation != "add":
            if self._is_last_on_path(site) or site.choice in traversal.join_states:
                return LookaheadEstimate(0, 0)
            site = sites[_get_next_index(site)]
        while True:
            node = site.node.semantics if site.node else None
            join_state = traversal.get_join_state(site)
            is_step = node is not None and not self._mutable_items.isdisjoint(node.required_states)
            if node and node.is_auxiliary:
                tasks.append(node)
            elif is_step or join_state or site.final_states or self._is_last_on_path(site):
                break
            site = sites[_get_next_index(site)]
        goal = join_state and self._relax_state(join_state)
        return self._get_estimate(self._relax_state(action.state), tuple(tasks), site, goal)

    def _is_last_on_path(self, site: EditSite) -> bool:
        return site.exits_early or _get_next_index(site) == len(self.problem.sites)

    def _compute_estimate(
        self,
        state: ItemStates,
        tasks: tuple[NodeSemantics, ...],
        target: EditSite,
        goal: ItemStates | None,
    ) -> LookaheadEstimate:
        """Try keeping each applicable prefix of the auxiliary `tasks` that precede `target`."""
        distance = self._get_distance(state, target, goal)
        edit_count = max(distance, len(tasks))
        for prefix_length, task in enumerate(tasks, 1):
            next_state = (
                self.problem.apply_node(task, state) if self.problem.is_allowed(task) else None
            )
            if next_state is None:
                break
            state, remaining_count = next_state, len(tasks) - prefix_length
            edit_count = min(
                edit_count, max(self._get_distance(state, target, goal), remaining_count)
            )
        return LookaheadEstimate(distance, edit_count)

    def _compute_distance(
        self, start: ItemStates, target: EditSite, goal: ItemStates | None
    ) -> int:
        problem, visited, layer = self.problem, {start}, {start}
        all_items = frozenset(problem.items)
        for distance in range(MAX_DISTANCE):
            transitions = (*problem.get_transitions(target, state) for state in layer)
            if any(goal in (None, self._relax_state(state)) for _, state, _ in transitions):
                return distance
            insertions = (*problem.get_insertions(state, all_items) for state in layer)
            layer = {state for _, state in insertions} - visited
            visited |= layer
        return MAX_DISTANCE

    def _relax_state(self, state: ItemStates) -> ItemStates:
        pairs = zip(self.problem.items, state, strict=True)
        return tuple(
            value if item in self._mutable_items else STATE_IGNORED for item, value in pairs
        )


def _get_next_index(site: EditSite) -> int:
    """Return the index of the next site on a path that takes only one branch of each choice."""
    return site.choice.branches[-1].stop if site.choice else site.index + 1
