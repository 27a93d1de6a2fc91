"""Find the fewest edits that make a workflow valid, by exhaustive dynamic programming.

The frontier holds the cheapest edit sequence for each state of the items. The branches of a choice
are searched once for each entry state. They must all end in the same state, except for those that
exit early at an end event.
"""

from collections.abc import Iterator
from functools import cache
from heapq import heapify, heappop, heappush
from operator import itemgetter

from umlrl.workflows.problem import (
    COST_ADD,
    COST_EDIT,
    AdaptationProblem,
    EditSite,
    ItemStates,
    Unadaptable,
    WorkflowEdit,
)

MAX_STATE_COUNT = 100_000

type EditTree = WorkflowEdit | tuple[EditTree, ...]
"""A sequence of edits, nested so that extending it copies nothing."""
type EditFrontier = dict[ItemStates, tuple[int, EditTree]]


def find_optimal_edits(problem: AdaptationProblem) -> list[WorkflowEdit]:
    """Return the cheapest edits that solve `problem`, or raise Unadaptable if there are none."""
    problem.check_steps()
    max_edit_count = 0
    while True:
        # Iterative deepening: most problems need few edits, and a low bound prunes most states.
        search = _BoundedEditSearch(problem, (max_edit_count + 1) * COST_EDIT)
        if frontier := search.search_sites(range(len(problem.sites)), problem.initial_state):
            return list(_flatten_edits(min(frontier.values(), key=itemgetter(0))[1]))
        if not search.was_pruned:
            raise Unadaptable(_describe_failure(problem, search.furthest_index))
        max_edit_count = 4 * max_edit_count + 2


class _BoundedEditSearch:
    def __init__(self, problem: AdaptationProblem, bound: int) -> None:
        self.problem, self.bound = problem, bound
        self.was_pruned = False
        self.furthest_index = 0
        self._get_choice_transitions = cache(self._search_choice)

    def search_sites(self, sites: range, state: ItemStates) -> EditFrontier:
        frontier: EditFrontier = {state: (0, ())}
        index = sites.start
        while frontier and index < sites.stop:
            site = self.problem.sites[index]
            self.furthest_index = max(self.furthest_index, index)
            if site.can_insert:
                self._expand_insertions(site, frontier)
            frontier = self._advance_frontier(site, frontier)
            index = site.branches[-1].stop if site.branches else index + 1
        return frontier

    def _expand_insertions(self, site: EditSite, frontier: EditFrontier) -> None:
        """Extend `frontier` with the states that insertions reach, by Dijkstra's algorithm."""
        queue = [(cost, state) for state, (cost, _) in frontier.items()]
        heapify(queue)
        while queue:
            cost, state = heappop(queue)
            if cost > frontier[state][0]:
                continue
            cost += COST_ADD
            for operand, next_state in self.problem.get_insertions(state, site.scope):
                if next_state not in frontier or cost < frontier[next_state][0]:
                    if cost >= self.bound:
                        self.was_pruned = True
                        return
                    edits = frontier[state][1], WorkflowEdit(site, "add", operand)
                    frontier[next_state] = cost, edits
                    heappush(queue, (cost, next_state))
            if len(frontier) > MAX_STATE_COUNT:
                raise Unadaptable(f"The search frontier has more than {MAX_STATE_COUNT:,} states.")

    def _advance_frontier(self, site: EditSite, frontier: EditFrontier) -> EditFrontier:
        next_frontier: EditFrontier = {}
        get_transitions = (
            self._get_choice_transitions if site.branches else self.problem.get_transitions
        )
        for state, (prefix_cost, prefix) in frontier.items():
            for edits, next_state, cost in get_transitions(site, state):
                cost += prefix_cost
                if cost >= self.bound:
                    self.was_pruned = True
                elif next_state not in next_frontier or cost < next_frontier[next_state][0]:
                    next_frontier[next_state] = cost, (prefix, edits)
        return next_frontier

    def _search_choice(
        self, split: EditSite, entry: ItemStates
    ) -> list[tuple[EditTree, ItemStates, int]]:
        sites = self.problem.sites
        first, *others = sorted(split.branches, key=lambda branch: sites[branch[-1]].exits_early)
        joined = self.search_sites(first, entry)
        for branch in others:
            frontier = self.search_sites(branch, entry) if joined else {}
            if frontier and sites[branch[-1]].exits_early:
                frontier = dict.fromkeys(joined, min(frontier.values(), key=itemgetter(0)))
            joined = {
                state: (cost + frontier[state][0], (edits, frontier[state][1]))
                for state, (cost, edits) in joined.items()
                if state in frontier
            }
        return [(edits, state, cost) for state, (cost, edits) in joined.items()]


def _flatten_edits(tree: EditTree) -> Iterator[WorkflowEdit]:
    pending = [tree]
    while pending:
        subtree = pending.pop()
        if not isinstance(subtree, WorkflowEdit):
            pending += reversed(subtree)
        elif subtree.operation != "keep":
            yield subtree


def _describe_failure(problem: AdaptationProblem, index: int) -> str:
    site = problem.sites[index]
    if site.final_states:
        pairs = site.final_states.items()
        ends = (f"the {item} at {' or '.join(sorted(states))}" for item, states in pairs)
        goal = f"leaves {' and '.join(ends)}, as the original workflow does"
    elif site.node:
        goal = f"reaches `{site.node.semantics.label}` or a substitute for it"
    else:
        goal = "makes the branches of a choice end in the same state"
    prefix = f"Without {', '.join(sorted(problem.excluded))}, no" if problem.excluded else "No"
    return f"{prefix} sequence of tasks from the case base {goal}."
